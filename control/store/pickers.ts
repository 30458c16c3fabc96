import type { Database } from './schema.js';

/** What control must remember of pickers across its own restart: whom to wait for, and which batch of each it stored last. */
export class PickerTable {
  constructor(private readonly db: Database) {}

  /** Returns its last stored batch. */
  async setConnected(id: string, is_connected: boolean): Promise<string> {
    const state = { is_connected, seen_at: new Date() };
    const upsert = this.db
      .insertInto('pickers')
      .values({ id, ...state })
      .onConflict((conflict) => conflict.column('id').doUpdateSet(state));
    return (await upsert.returning('stored_batch').executeTakeFirstOrThrow()).stored_batch;
  }

  async connectedIds(): Promise<string[]> {
    return (await this.db.selectFrom('pickers').select('id').where('is_connected', '=', true).execute()).map(
      ({ id }) => id,
    );
  }

  async setStoredBatch(id: string, stored_batch: string): Promise<void> {
    await this.db.updateTable('pickers').set({ stored_batch }).where('id', '=', id).execute();
  }

  async removeGoneBefore(cutoff: Date): Promise<void> {
    await this.db.deleteFrom('pickers').where('is_connected', '=', false).where('seen_at', '<', cutoff).execute();
  }
}
