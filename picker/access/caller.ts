import type { Period } from '../../common/money.js';

/** From the key up. */
export const levelKinds = ['key', 'project', 'team', 'organisation'] as const;

export interface Level {
  readonly id: string;
  readonly kind: (typeof levelKinds)[number];
  readonly name: string;
  readonly rpm?: number;
  readonly tpm?: number;
  readonly concurrency?: number;
  readonly budget?: { readonly limitMicros: bigint; readonly period: Period };
}

/** Whoever holds a key, as far as the picker is concerned. */
export interface Caller {
  readonly kind: 'caller';
  readonly keyId: string;
  readonly keyName: string;
  /** The key, its project, its team and its organisation. Empty for a key from the config, and without keys. */
  readonly levels: readonly Level[];
  /** Catalog names, not aliases. Absent means every model; empty means none. */
  readonly allowedModels?: ReadonlySet<string>;
  readonly routingProfile?: string;
  readonly band?: string;
  readonly cacheSalt?: string;
  /** Whom its requests count against when a band shares out its turns. */
  readonly tenant: string;
}

export function mayUse(caller: Caller, model: { readonly name: string }): boolean {
  return caller.allowedModels?.has(model.name) ?? true;
}
