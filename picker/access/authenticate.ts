import { hashApiKey } from '../../common/api-key.js';
import type { Snapshot } from '../endpoints/snapshot.js';
import { type Refusal, refuse } from '../openai/refusal.js';
import type { Caller } from './caller.js';

const anonymous: Caller = { kind: 'caller', keyName: 'anonymous' };

export function authenticate({ callers }: Snapshot, headers: ReadonlyMap<string, string>): Caller | Refusal {
  if (callers === 'anyone') return anonymous;

  // Some clients fill both headers, one of them with a placeholder.
  const bearer = /^bearer +(\S+)$/i.exec(headers.get('authorization') ?? '')?.[1];
  const offered = [bearer, headers.get('x-api-key')].filter((key) => key !== undefined);
  for (const key of offered) {
    const caller = callers.get(hashApiKey(key));
    if (caller) return caller;
  }
  return offered.length === 0
    ? refuse(401, 'missing_api_key', 'Send your key as `Authorization: Bearer KEY` or `x-api-key: KEY`.')
    : refuse(401, 'invalid_api_key', 'The key is not valid.');
}
