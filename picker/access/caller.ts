/** Whoever holds a key, as far as the picker is concerned. */
export interface Caller {
  readonly kind: 'caller';
  readonly keyName: string;
  /** Catalog names, not aliases. Absent means every model; empty means none. */
  readonly allowedModels?: ReadonlySet<string>;
  readonly routingProfile?: string;
  readonly band?: string;
  /** Whom its requests count against when a band shares out its turns. */
  readonly tenant: string;
}

export function mayUse(caller: Caller, model: { readonly name: string }): boolean {
  return caller.allowedModels?.has(model.name) ?? true;
}
