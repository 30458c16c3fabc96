import { sql } from 'kysely';
import type { Database } from './schema.js';

/** The root token of each control that shares the database, so that it works whichever of them leads. */
export class RootTokenTable {
  constructor(private readonly db: Database) {}

  /** It replaces that control's earlier one. */
  async set(control: string, sha256: string): Promise<void> {
    await this.db
      .insertInto('root_tokens')
      .values({ control, sha256 })
      .onConflict((conflict) =>
        conflict
          .column('control')
          .doUpdateSet({ sha256, created_at: sql`now()` })
          .where('root_tokens.sha256', '<>', sha256),
      )
      .execute();
  }

  async has(sha256: string): Promise<boolean> {
    return (
      (await this.db.selectFrom('root_tokens').select('control').where('sha256', '=', sha256).execute()).length > 0
    );
  }

  /** It may be asked before the migrations have made the table. */
  async hasEntryOf(control: string): Promise<boolean> {
    const table = await sql<{ name: string | null }>`select to_regclass('root_tokens')::text as name`.execute(this.db);
    if (!table.rows[0]?.name) return false;
    const entry = this.db.selectFrom('root_tokens').select('control').where('control', '=', control);
    return (await entry.execute()).length > 0;
  }

  listOthers(control: string): Promise<{ control: string; created_at: Date }[]> {
    const others = this.db.selectFrom('root_tokens').where('control', '<>', control);
    return others.select(['control', 'created_at']).orderBy('control').execute();
  }

  async remove(control: string): Promise<boolean> {
    const removal = this.db.deleteFrom('root_tokens').where('control', '=', control);
    return (await removal.returning('control').execute()).length > 0;
  }
}
