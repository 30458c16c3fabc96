import type { Scope } from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import type { Snapshot } from '../endpoints/snapshot.js';
import { type Caller, type Level, levelKinds } from './caller.js';

interface Credential {
  readonly keyId: string;
  readonly expiresAtMs: number;
}

/** The tenancy tree, as control has told it. A look-up and a change each cost the same however many keys there are. */
export class Directory {
  readonly scopes = new Map<string, Scope>();
  readonly #credentials = new Map<string, Credential>();
  /** Resolved at a key's first request after any change. */
  #callers = new WeakMap<Snapshot, Map<string, Caller>>();

  set(scope: Scope): void {
    this.remove(scope.id);
    this.scopes.set(scope.id, scope);
    for (const { sha256, expiresAtMs } of scope.secrets) {
      this.#credentials.set(sha256, { keyId: scope.id, expiresAtMs: Number(expiresAtMs ?? Infinity) });
    }
  }

  remove(id: string): void {
    for (const { sha256 } of this.scopes.get(id)?.secrets ?? []) this.#credentials.delete(sha256);
    this.scopes.delete(id);
    this.#callers = new WeakMap();
  }

  find(sha256: string, snapshot: Snapshot, epochMs: number): Caller | 'expired' | undefined {
    const credential = this.#credentials.get(sha256);
    if (!credential) return undefined;
    if (epochMs >= credential.expiresAtMs) return 'expired';

    const callers = this.#callers.get(snapshot) ?? new Map<string, Caller>();
    this.#callers.set(snapshot, callers);
    const caller = callers.get(credential.keyId) ?? this.#resolve(credential.keyId, snapshot);
    if (caller) callers.set(caller.keyId, caller);
    return caller;
  }

  /** Every level's limits and allowlist apply. Of the other settings, the one nearest to the key does. */
  #resolve(keyId: string, { models }: Snapshot): Caller | undefined {
    const [chain, levels]: [Scope[], Level[]] = [[], []];
    for (const kind of levelKinds) {
      const scope = this.scopes.get(chain.at(-1)?.parentId ?? keyId);
      if (!scope) return undefined;
      chain.push(scope);
      levels.push(levelOf(scope, kind));
    }
    const nearest = (setting: 'band' | 'routingProfile' | 'cacheSalt'): string | undefined =>
      chain.find((scope) => scope[setting] !== undefined)?.[setting];
    const allowlists = chain.flatMap(({ allowlist }) =>
      allowlist ? new Set(allowlist.models.flatMap((name) => models.get(name)?.name ?? [])) : [],
    );
    const [narrowest] = allowlists;

    return {
      kind: 'caller',
      keyId,
      keyName: chain[0]?.name ?? '',
      levels,
      allowedModels: narrowest && new Set([...narrowest].filter((name) => allowlists.every((list) => list.has(name)))),
      band: nearest('band'),
      routingProfile: nearest('routingProfile'),
      cacheSalt: nearest('cacheSalt'),
      tenant: chain[0]?.parentId ?? '',
    };
  }
}

function levelOf({ id, name, rpm, tpm, concurrency, budget }: Scope, kind: Level['kind']): Level {
  const number = (limit: bigint | undefined): number | undefined => (limit === undefined ? undefined : Number(limit));
  return {
    id,
    kind,
    name,
    rpm: number(rpm),
    tpm: number(tpm),
    concurrency: number(concurrency),
    budget: budget && { limitMicros: budget.micros, period: budget.isDaily ? 'day' : 'month' },
  };
}
