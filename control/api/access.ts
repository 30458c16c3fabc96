// What each route of the admin address needs. The portal, the API and llmgw-ctl all come through here, and a route that is
// not listed stops control from starting.
import { apiPrefix, portalPages, portalPrefixes } from '../../common/portal-paths.js';
import type { Permission } from '../accounts/permissions.js';

/** `person` is anyone who is signed in. `admin-token` keeps a route from browsers, and so from the published portal. */
export type Access = Permission | 'anyone' | 'person' | 'admin-token';

const groupRoutes = (method: string): string[] => ['orgs', 'teams', 'projects'].map((kind) => `${method} /${kind}`);

const inApi: Readonly<Record<Access, readonly string[]>> = {
  anyone: [
    ...['GET /openapi.json', 'GET /site', 'POST /sign-up', 'POST /session', 'DELETE /session'],
    ...['GET /oidc/start', 'GET /oidc/callback', 'POST /links/claim', 'POST /links/setup', 'POST /links/reset'],
  ],
  person: [
    ...['GET /me', 'POST /me/password', 'GET /me/usage', 'GET /me/models', 'POST /me/chat'],
    ...['GET /me/keys', 'POST /me/keys', 'POST /me/keys/:id/revoke'],
  ],
  'fleet.read': [
    ...['GET /status', 'GET /fleet', 'GET /history', 'GET /nodes', 'GET /nodes/:id', 'GET /models', 'GET /replicas'],
    ...['GET /rollouts', 'GET /placement', 'GET /quotas', 'GET /power', 'GET /weights', 'GET /capacity'],
    ...['GET /benches/:id', 'POST /plan'],
  ],
  'fleet.operate': [
    ...['POST /nodes/:id/cordon', 'POST /nodes/:id/uncordon', 'POST /nodes/:id/drain', 'POST /fleet/resume'],
    ...['POST /nodes/:id/engine-check', 'POST /nodes/:id/fabric-check', 'POST /defrag', 'DELETE /weights'],
    ...['POST /scale', 'DELETE /scale', 'PUT /target', 'POST /rollouts/undo'],
    ...['POST /benches', 'DELETE /benches/:id', 'DELETE /capacity'],
    // An engine may have been told to log prompts.
    'GET /logs',
  ],
  'tenancy.read': [...groupRoutes('GET'), 'GET /limits', 'GET /keys', 'GET /keys/:id'],
  'limits.write': [...groupRoutes('POST'), 'PATCH /limits'],
  throttle: ['PUT /throttle', 'DELETE /throttle'],
  'usage.read': ['GET /usage', 'GET /usage/csv'],
  'requests.read': ['GET /requests/:id'],
  'audit.read': ['GET /audit'],
  administer: [
    ...['POST /keys', 'PATCH /keys/:id', 'POST /keys/:id/rotate', 'POST /keys/:id/revoke', 'POST /key-links'],
    ...[...groupRoutes('DELETE'), 'POST /apply', 'GET /settings', 'PUT /settings'],
    ...['GET /users', 'PATCH /users/:id', 'DELETE /users/:id', 'POST /users/:id/approve', 'POST /users/:id/suspend'],
    ...['POST /users/:id/reinstate', 'POST /users/:id/reset-link', 'DELETE /nodes/:id'],
  ],
  // With these one can run a program on a node, read every hash, or keep a way in after one's account has gone.
  'admin-token': [
    ...['PUT /models', 'DELETE /models', 'POST /join-tokens', 'GET /backup', 'POST /restore', 'POST /inherit'],
    ...['GET /tokens', 'POST /tokens', 'DELETE /tokens', 'POST /setup-link'],
  ],
};

/** The pages hold no data: they fetch it from the API. */
const outsideApi = [
  ...['/healthz', '/readyz', '/metrics'],
  ...[...portalPages, `${portalPrefixes.pages}*`, `${portalPrefixes.assets}:name`],
];

/** By method and pattern, such as `GET /api/v1/nodes/:id`. */
export const accessByRoute: ReadonlyMap<string, Access> = new Map([
  ...outsideApi.map((path) => [`GET ${path}`, 'anyone'] as const),
  ...Object.entries(inApi).flatMap(([access, routes]) =>
    routes.map((route) => [route.replace(' ', ` ${apiPrefix}`), access as Access] as const),
  ),
]);
