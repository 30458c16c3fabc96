/** Whoever holds a key, as far as the picker is concerned. */
export interface Caller {
  readonly kind: 'caller';
  readonly keyName: string;
  /** Catalog names, not aliases. Absent means every model; empty means none. */
  readonly allowedModels?: ReadonlySet<string>;
  readonly routingProfile?: string;
}

export function mayUse(caller: Caller, model: { readonly name: string }): boolean {
  return caller.allowedModels?.has(model.name) ?? true;
}
