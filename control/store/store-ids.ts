import type { Database } from './schema.js';

/** A store's own id, which it gets when it is made, and those of the stores that it has taken the place of. */
export class StoreIdTable {
  constructor(private readonly db: Database) {}

  async own(): Promise<string> {
    const row = this.db.selectFrom('store_ids').select('id').where('is_own', '=', true);
    return (await row.executeTakeFirstOrThrow()).id;
  }

  async all(): Promise<string[]> {
    return (await this.db.selectFrom('store_ids').select('id').orderBy('id').execute()).map(({ id }) => id);
  }

  async inherit(id: string): Promise<void> {
    const insert = this.db.insertInto('store_ids').values({ id, is_own: false });
    await insert.onConflict((conflict) => conflict.doNothing()).execute();
  }
}
