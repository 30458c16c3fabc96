import { Serial } from '../../common/serial.js';
import type { Store, Tables } from './store.js';

interface Change<Result> {
  write(tables: Tables): Promise<Result>;
  /** Asked only if the commit got no reply. The transaction's status cannot tell: after a failover, its id may be another's. */
  isStored(tables: Tables, result: Result): Promise<boolean>;
  /** Makes it count in memory. */
  adopt(result: Result): void | Promise<void>;
}

/**
 * Changes, one at a time, to what the leader keeps both in the store and in memory. A commit may succeed and its reply be lost.
 * Such a change is looked for before the next, or it would lie in the store unheeded, and take effect at a later failover.
 */
export class Changes {
  readonly #turns = new Serial();
  #clearDoubt: (() => Promise<void>) | undefined;

  constructor(private readonly store: Store) {}

  inTurn<Result>(task: () => Result | Promise<Result>): Promise<Result> {
    return this.#turns.run(async () => {
      await this.#clearDoubt?.();
      this.#clearDoubt = undefined;
      return task();
    });
  }

  /** Call it in every round, so that a doubt does not wait for the next change. */
  async catchUp(): Promise<void> {
    if (this.#clearDoubt) await this.inTurn(() => undefined);
  }

  /** Call it in a turn. */
  async commit<Result>(change: Change<Result>): Promise<void> {
    let clearDoubt: (() => Promise<void>) | undefined;
    try {
      const stored = await this.store.write(async (tables) => {
        const result = await change.write(tables);
        const transaction = await tables.transactions.current();
        clearDoubt = async () => {
          await this.store.tables.transactions.end(transaction);
          if (await change.isStored(this.store.tables, result)) await change.adopt(result);
        };
        return result;
      });
      await change.adopt(stored);
    } catch (error) {
      this.#clearDoubt = clearDoubt;
      throw error;
    }
  }
}
