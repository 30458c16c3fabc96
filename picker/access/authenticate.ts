import { bearerToken, hashApiKey } from '../../common/api-key.js';
import { suggest } from '../../common/suggest.js';
import type { AdmissionPolicy } from '../admission/policy.js';
import type { Snapshot } from '../endpoints/snapshot.js';
import type { TenancyCopy } from '../link/tenancy-copy.js';
import { notAllowed } from '../openai/models.js';
import { quoted, type Refusal, refuse } from '../openai/refusal.js';
import { type Caller, mayUse } from './caller.js';

const invalidKey = refuse(401, 'invalid_api_key', 'The key is not valid.');

export function authenticate(
  snapshot: Snapshot,
  tenancy: TenancyCopy | undefined,
  headers: ReadonlyMap<string, string>,
): Caller | Refusal {
  const { callers, admission } = snapshot;
  if (callers === 'anyone') return selfDeclared(admission, headers);

  // Some clients fill both headers, one of them with a placeholder.
  const bearer = bearerToken(headers.get('authorization'));
  const offered = [bearer, headers.get('x-api-key')].filter((key) => key !== undefined);
  const found = offered
    .map(hashApiKey)
    .map((hash) => tenancy?.directory.find(hash, snapshot, Date.now()) ?? callers.get(hash));
  const caller = found.find((one) => typeof one === 'object');
  if (caller) return caller;

  if (offered.length === 0)
    return refuse(401, 'missing_api_key', 'Send your key as `Authorization: Bearer KEY` or `x-api-key: KEY`.');
  if (found.includes('expired')) return refuse(401, 'expired_api_key', 'The key has expired.');
  if (tenancy && tenancy.version === undefined) {
    return {
      ...refuse(503, 'keys_unavailable', 'The gateway has not been able to load its keys yet.'),
      retryAfterSeconds: 1,
    };
  }
  return invalidKey;
}

/** A key can be revoked, or lose a model, while its request is arriving or waiting. */
export function recheck(
  snapshot: Snapshot,
  tenancy: TenancyCopy | undefined,
  { headers, caller, model }: { headers: ReadonlyMap<string, string>; caller: Caller; model: string },
): Refusal | undefined {
  const now = authenticate(snapshot, tenancy, headers);
  if (now.kind === 'refusal') return now;
  if (now.keyId !== caller.keyId) return invalidKey;
  return mayUse(now, { name: model }) ? undefined : notAllowed(model);
}

const maxTenantLength = 256;

/** Without keys there is nothing else to go by. With them, these headers are ignored. */
function selfDeclared({ bands }: AdmissionPolicy, headers: ReadonlyMap<string, string>): Caller | Refusal {
  const band = headers.get('x-llmgw-band') || undefined;
  if (band !== undefined && !bands.has(band)) {
    const advice = suggest(band.slice(0, 256), [...bands.keys()]);
    return refuse(400, 'unknown_band', `Unknown band ${quoted(band)}; ${advice}`, 'x-llmgw-band');
  }
  const tenant = headers.get('x-llmgw-tenant') || 'anonymous';
  if (tenant.length > maxTenantLength) {
    return refuse(400, 'invalid_tenant', `A tenant's name may have ${maxTenantLength} characters.`, 'x-llmgw-tenant');
  }
  return { kind: 'caller', keyId: 'anonymous', keyName: 'anonymous', levels: [], band, tenant };
}
