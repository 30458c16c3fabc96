import { generateApiKey, hashApiKey } from '../../common/api-key.js';
import { AdminError } from '../errors.js';
import type { Scope, Secret } from './scope.js';

const prefixLength = 'sk-llmgw-'.length + 6;
const maxSecrets = 10;

/** The key is returned once, to be shown, and is kept nowhere. */
export function newSecret(): { key: string; secret: Secret } {
  const key = generateApiKey();
  return { key, secret: { sha256: hashApiKey(key), prefix: key.slice(0, prefixLength) } };
}

/** The key keeps its id, and so its limits and its spend. Its earlier secrets work for `overlapMs` more at most. */
export function rotated(key: Scope, secret: Secret, overlapMs: number): Scope {
  const nowMs = Date.now();
  const endOf = ({ expires_at }: Secret): number =>
    Math.min(nowMs + overlapMs, expires_at ? Date.parse(expires_at) : Infinity);
  const earlier = key.secrets.map((old) => ({ ...old, expires_at: new Date(endOf(old)).toISOString() }));
  if (earlier.filter((old) => endOf(old) > nowMs).length >= maxSecrets) {
    throw new AdminError('conflict', `${key.id} already has ${maxSecrets} secrets in use; rotate with an overlap of 0`);
  }
  return { ...key, secrets: [...earlier, secret] };
}
