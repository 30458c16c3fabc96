import type { Database } from './schema.js';

export class TokenTable {
  constructor(private readonly db: Database) {}

  async nameOf(sha256: string): Promise<string | undefined> {
    return (await this.db.selectFrom('admin_tokens').select('name').where('sha256', '=', sha256).executeTakeFirst())
      ?.name;
  }

  list(): Promise<{ name: string; created_at: Date }[]> {
    return this.db.selectFrom('admin_tokens').select(['name', 'created_at']).orderBy('name').execute();
  }

  /** False if the name is taken. */
  async add(name: string, sha256: string): Promise<boolean> {
    const insert = this.db
      .insertInto('admin_tokens')
      .values({ name, sha256 })
      .onConflict((conflict) => conflict.doNothing());
    return (await insert.returning('name').execute()).length > 0;
  }

  async remove(name: string): Promise<boolean> {
    return (await this.db.deleteFrom('admin_tokens').where('name', '=', name).returning('name').execute()).length > 0;
  }
}
