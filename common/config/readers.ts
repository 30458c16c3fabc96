// One file serves several services, which lack each other's secrets and addresses. Each may go without the variables in
// the keys that it has no use for.
import type { Path } from './finding.js';
import type { IfUnset } from './references.js';

/** `envoy` is `llmgw envoy` and `llmgw envoy-config`. */
export type Reader = 'picker' | 'control' | 'envoy';

/** A reader, or one that falls back on the key `unless` the file has another. */
type Need = Reader | { readonly reader: Reader; readonly unless: string };

export interface PrivateKeys {
  /** Each stands for all that is below it too. `*` is any entry. */
  readonly keys: readonly string[];
  readonly neededBy: readonly Need[];
  readonly otherwise: Exclude<IfUnset, 'error'>;
}

/** The first row that matches counts. Files stay `literal`, since other checks ask whether TLS is set up. */
export const privateKeys: readonly PrivateKeys[] = [
  {
    keys: ['redis.url', 'models.*.endpoints.*.api_key', 'models.*.provider.api_key'],
    neededBy: ['picker'],
    otherwise: 'omit',
  },
  { keys: ['picker.metrics_listen', 'picker.control'], neededBy: ['picker'], otherwise: 'omit' },
  {
    keys: ['picker.tls', 'picker.control_tls', 'picker.peer_tls', 'redis.tls'],
    neededBy: ['picker'],
    otherwise: 'literal',
  },
  { keys: ['picker.listen'], neededBy: ['picker', { reader: 'envoy', unless: 'envoy.pickers' }], otherwise: 'omit' },
  { keys: ['envoy.pickers'], neededBy: ['picker', 'envoy'], otherwise: 'omit' },
  { keys: ['store', 'portal.oidc.client_secret', 'models.*.profiles.*.env'], neededBy: ['control'], otherwise: 'omit' },
  { keys: ['control.listen', 'agent_listen'], neededBy: ['control'], otherwise: 'omit' },
  { keys: ['control.tls', 'tls.cert', 'tls.key', 'tls.ca_key'], neededBy: ['control'], otherwise: 'literal' },
  { keys: ['tls.ca'], neededBy: ['control', 'envoy'], otherwise: 'literal' },
  // Envoy speaks TLS to the controls if this is off loopback, so it cannot go without.
  { keys: ['admin_listen'], neededBy: ['control', 'envoy'], otherwise: 'omit' },
  {
    keys: ['envoy.admin_listen', 'envoy.metrics_listen', 'envoy.portal_listen', 'envoy.controls'],
    neededBy: ['envoy'],
    otherwise: 'omit',
  },
  { keys: ['gateway.tls', 'envoy.provider_ca'], neededBy: ['envoy'], otherwise: 'literal' },
  { keys: ['envoy.tls'], neededBy: ['envoy', { reader: 'picker', unless: 'picker.peer_tls' }], otherwise: 'literal' },
  { keys: ['listen'], neededBy: ['envoy', { reader: 'control', unless: 'portal.gateway_url' }], otherwise: 'omit' },
];

/** `has` says whether the file has a key. */
export function ifUnsetFor(reader: Reader, path: Path, has: (key: string) => boolean): IfUnset {
  const row = privateKeys.find(({ keys }) =>
    keys.some((key) => key.split('.').every((step, i) => step === '*' || step === path[i])),
  );
  const isNeeded = row?.neededBy.some((need) =>
    typeof need === 'string' ? need === reader : need.reader === reader && !has(need.unless),
  );
  return !row || isNeeded ? 'error' : row.otherwise;
}
