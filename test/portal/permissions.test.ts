import { fastify } from 'fastify';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { accessByRoute } from '../../control/api/access.js';
import { refuseUndeclaredRoutes } from '../../control/api/guard.js';
import { Admin, verdictOf, withKey } from '../harness/admin.js';
import { Gateway } from '../harness/gateway.js';
import { ScriptedEngine } from '../harness/scripted-engine.js';
import { Visitor } from '../harness/visitor.js';

let engine: ScriptedEngine;
let gateway: Gateway;
let admin: Admin;

beforeAll(async () => {
  engine = await ScriptedEngine.start();
  gateway = await Gateway.start({ models: [{ name: 'm', endpoints: [{ url: engine.url }] }] });
  admin = new Admin(gateway.announced);
});
afterAll(() => Promise.all([gateway.stop(), engine.stop()]));

test('a route that declares no permission cannot be added', () => {
  const server = fastify();
  refuseUndeclaredRoutes(server);
  expect(() => server.get('/api/v1/nodes', () => '')).not.toThrow();
  expect(() => server.put('/api/v1/nodes', () => '')).toThrow('PUT /api/v1/nodes declares no permission');
});

// Written out by route and not by permission, so that a route under the wrong one shows.
const open = /^GET \/(?!api\/)|\/(openapi.json|site|sign-up|session|oidc\/\w+|links\/\w+)$/;
const own = /\/v1\/me(\/|$)/;
const forTokensOnly = /(PUT|DELETE) .*\/models$|\/(join-tokens|backup|restore|inherit|tokens|setup-link)$/;
const viewing =
  /GET .*\/v1\/(status|fleet|history|nodes|models|replicas|rollouts|placement|quotas|power|weights|capacity|benches)|\/plan$/;
const tenancy = /GET .*\/v1\/(orgs|teams|projects|limits|keys|requests)/;
const operating =
  /\/(\w*cordon|drain|resume|\w+-check|defrag|weights|scale|target|undo|benches.*|capacity|logs|throttle|audit)$/;
const billing = /POST .*\/(orgs|teams|projects)$|PATCH .*\/limits$|\/v1\/usage/;
const byRole = {
  viewer: [viewing],
  operator: [viewing, tenancy, operating],
  billing: [tenancy, billing],
  admin: [/./],
};

/** The routes that let the caller past the guard. Ids and bodies are such that nothing much is changed. */
async function walk(headers: Record<string, string>, refusal: number): Promise<string[]> {
  const passed = [];
  for (const route of accessByRoute.keys()) {
    const [method, pattern] = route.split(' ');
    const url = gateway.announced.admin + pattern.replace(':name', 'icon.svg').replace(/:id|\*/, 'none');
    const sent = { ...headers, 'x-llmgw-portal': '1', ...(route === 'DELETE /api/v1/session' && { cookie: '' }) };
    const response = await fetch(url, { method, headers: sent, redirect: 'manual' });
    expect(await response.text(), route).not.toMatch(/"unknown_url"|"control_error"/);
    if (response.status !== refusal) passed.push(route);
  }
  return passed;
}

const routesThat = (isAllowed: (route: string) => boolean) => [...accessByRoute.keys()].filter(isAllowed);

test.each([{}, { cookie: 'llmgw-session=made-up' }, withKey('made-up').headers])(
  'with %j, only the open routes answer',
  async (headers) => {
    expect(await walk(headers, 401)).toEqual(routesThat((route) => open.test(route)));
  },
);

test.each([...Object.entries(byRole), ['no role', []]])(
  '%s may use just its routes, as a person and as a token',
  async (role, patterns) => {
    const roles = patterns.length > 0 ? [role] : [];
    const isOfRole = (route: string) => open.test(route) || patterns.some((pattern) => pattern.test(route));
    const { cookie } = await Visitor.approved(admin, { roles });
    expect(await walk({ cookie }, 403)).toEqual(
      routesThat((route) => own.test(route) || (isOfRole(route) && !forTokensOnly.test(route))),
    );
    if (roles.length === 0) return;
    const { token } = await admin.json('tokens', 'create', role, '--roles', role);
    expect(await walk(withKey(token).headers, 403)).toEqual(routesThat((route) => isOfRole(route) && !own.test(route)));
  },
);

test('llmgw-ctl is held to the role of its token', async () => {
  const { token } = await admin.call('POST', '/tokens', { name: 'screen', roles: ['viewer'] });
  const viewer = new Admin({ ...gateway.announced, admin_token: token });
  expect(await viewer.json('nodes')).toEqual([]);
  expect(await viewer.ctl('usage')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('needs the role billing or admin'),
  });
});

test("no one sees or touches another's keys or usage, even in their own team", async () => {
  const [mine, mate, stranger] = await Promise.all(
    ['a/x', 'a/x', 'b/y'].map((team) => Visitor.approved(admin, { teams: [team] })),
  );
  const { id, key } = await mine.call('POST', '/me/keys', { name: 'mine', team: 'a/x' });
  await gateway.recordOf(await gateway.chat({}, withKey(key)));
  await mate.call('POST', '/me/keys', { name: 'theirs', team: 'a/x' });
  await expect.poll(() => mine.call('GET', '/me/usage')).toMatchObject({ requests: 1, rows: [{ key: 'mine' }] });

  for (const other of [mate, stranger]) {
    expect(JSON.stringify(await other.call('GET', '/me/keys'))).not.toContain(id);
    expect(await other.call('GET', '/me/usage')).toMatchObject({ requests: 0, rows: [] });
    expect(await verdictOf(other.send('GET', `/me/usage?key=${id}`))).toBe('invalid_request');
    expect(await verdictOf(other.send('POST', `/me/keys/${id}/revoke`))).toBe('not_found');
  }
  const messages = [{ role: 'user', content: 'Hi' }];
  const intrusions = [
    stranger.send('POST', '/me/keys', { name: 'k', team: 'a/x' }),
    stranger.send('POST', '/me/chat', { team: 'a/x', model: 'm', messages }),
    stranger.send('GET', '/me/models?team=a/x'),
  ];
  expect(await Promise.all(intrusions.map(verdictOf))).toEqual(Array(3).fill('forbidden'));
  expect((await stranger.call('GET', '/me')).teams).toMatchObject([
    { path: 'b/y', levels: Array(3).fill({ spend: { month: 0 } }) },
  ]);
});

test("another site's page can change nothing with a person's cookie, nor sign anyone in", async () => {
  const { cookie } = await Visitor.approved(admin, { roles: ['admin'] });
  for (const path of ['/fleet/resume', '/session', '/sign-up']) {
    const url = `${gateway.announced.admin}/api/v1${path}`;
    expect(await verdictOf(fetch(url, { method: 'POST', headers: { cookie } }))).toBe('forbidden');
    const headers = { origin: 'https://other.example', 'access-control-request-method': 'POST' };
    expect((await fetch(url, { method: 'OPTIONS', headers })).headers.has('access-control-allow-origin')).toBe(false);
  }
});
