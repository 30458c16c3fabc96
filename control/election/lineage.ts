import type { Logger } from '../../common/logging.js';
import { storeIdPattern, type Term } from '../../common/term.js';
import type { Store } from '../store/store.js';

/** Those who are refused call again every second or so. */
const callerKeptMs = 10_000;
const maxForeignStores = 16;

/**
 * Whose pickers and agents a leader takes. They obey the highest epoch, and a control on the wrong database has that as soon as
 * it starts. So it takes only its own store's, and those of stores that it has inherited, by a restore or on an operator's word.
 */
export class Lineage implements Term {
  #ids: ReadonlySet<string> = new Set();
  readonly #refusedAtMs = new Map<string, number>();

  private constructor(
    readonly epoch: number,
    readonly storeId: string,
    private readonly store: Store,
    private readonly log: Logger,
  ) {}

  static async open({ epoch, store, log }: { epoch: number; store: Store; log: Logger }): Promise<Lineage> {
    const lineage = new Lineage(epoch, await store.tables.storeIds.own(), store, log);
    await lineage.load();
    return lineage;
  }

  /** From now on it takes the followers of the stores that have been inherited. */
  async load(): Promise<void> {
    this.#ids = new Set(await this.store.tables.storeIds.all());
  }

  /** The stores whose followers are calling in vain. */
  get foreignStores(): string[] {
    for (const [id, atMs] of this.#refusedAtMs)
      if (this.#ids.has(id) || performance.now() - atMs > callerKeptMs) this.#refusedAtMs.delete(id);
    return [...this.#refusedAtMs.keys()];
  }

  refusalOf(theirs: string): string | undefined {
    if (this.#ids.has(theirs)) return undefined;
    if (!storeIdPattern.test(theirs)) return "that is not a store's id";
    const known = this.foreignStores;
    if (known.includes(theirs) || known.length < maxForeignStores) {
      if (!known.includes(theirs))
        this.log.error({ theirs, fix: foreignStoreFix(theirs) }, 'pickers or agents of another store are refused');
      this.#refusedAtMs.set(theirs, performance.now());
    }
    return `this belongs to ${theirs}, and control uses ${this.storeId}; ${foreignStoreFix(theirs)}`;
  }
}

export function foreignStoreFix(id: string): string {
  const ofStore = `if the database is new, restore a backup, or without one run \`llmgw-ctl inherit ${id}\``;
  const ofCaller = 'if only the caller is astray, stop it, and remove its followed-store.json and epoch.json';
  return `check control's \`store.url\`; ${ofStore}; ${ofCaller}`;
}
