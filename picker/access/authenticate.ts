import { hashApiKey } from '../../common/api-key.js';
import { suggest } from '../../common/suggest.js';
import type { AdmissionPolicy } from '../admission/policy.js';
import type { Snapshot } from '../endpoints/snapshot.js';
import type { Tenancy } from '../link/tenancy.js';
import { quoted, type Refusal, refuse } from '../openai/refusal.js';
import type { Caller } from './caller.js';

export function authenticate(
  snapshot: Snapshot,
  tenancy: Tenancy | undefined,
  headers: ReadonlyMap<string, string>,
): Caller | Refusal {
  const { callers, admission } = snapshot;
  if (callers === 'anyone') return selfDeclared(admission, headers);

  // Some clients fill both headers, one of them with a placeholder.
  const bearer = /^bearer +(\S+)$/i.exec(headers.get('authorization') ?? '')?.[1];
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
  return refuse(401, 'invalid_api_key', 'The key is not valid.');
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
