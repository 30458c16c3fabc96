// A backup is lines of JSON: a header; for each table a line that names it and then arrays of its rows; and a trailer, without
// which it is not whole. The database writes and reads the rows itself, so no number is rounded on the way.
import { sql } from 'kysely';
import { z } from 'zod';
import { messageOf, UserError } from '../../common/errors.js';
import { parseJson } from '../../common/json.js';
import { storeIdPattern } from '../../common/term.js';
import { AdminError } from '../errors.js';
import { refuseIfNewer, schemaVersion } from './migrations.js';
import { type Database, rowsOf } from './schema.js';
import { StoreIdTable } from './store-ids.js';

const tables = [
  'scopes',
  'key_use',
  'admin_tokens',
  'audit',
  'spend',
  'usage_hourly',
  'usage',
  'nodes',
  'node_keys',
  'deployments',
  'capacity_profiles',
  'users',
  'settings',
] as const;

/** A restore must not bring back one that has been ended or used. */
const neverKept = ['sessions', 'links'];
const rowsPerLine = 1000;

const header = z.object({ llmgw_backup: z.int().min(1) });
const origin = z.object({ store_ids: z.array(z.string().regex(storeIdPattern)).max(10_000).default([]) });
const marker = z.union([z.object({ table: z.enum(tables) }), z.object({ rows: z.int() })]);

/** Its methods need a transaction. */
export class Backups {
  constructor(private readonly db: Database) {}

  async *dump(): AsyncGenerator<string> {
    const line = (value: object): string => `${JSON.stringify(value)}\n`;
    let count = 0;
    yield line({ llmgw_backup: schemaVersion, made_at: new Date(), store_ids: await new StoreIdTable(this.db).all() });
    for (const table of tables) {
      yield line({ table });
      await sql`declare backup cursor for select to_jsonb(t)::text as json from ${sql.table(table)} t`.execute(this.db);
      for (;;) {
        const { rows } = await sql<{ json: string }>`fetch ${sql.lit(rowsPerLine)} from backup`.execute(this.db);
        if (rows.length === 0) break;
        count += rows.length;
        yield `[${rows.map(({ json }) => json).join(',')}]\n`;
      }
      await sql`close backup`.execute(this.db);
    }
    yield line({ rows: count });
  }

  async isEmpty(): Promise<boolean> {
    const { rows } = await sql`(select 1 from scopes limit 1) union all (select 1 from usage_hourly limit 1)
      union all (select 1 from users limit 1)
      union all (select 1 from deployments where record -> 'applied' is not null limit 1)`.execute(this.db);
    return rows.length === 0;
  }

  /** Replaces all that a backup holds, inherits the stores that it is from, and returns the number of rows. */
  async load(lines: AsyncIterable<string>): Promise<number> {
    let [number, count] = [0, 0];
    let table: (typeof tables)[number] | undefined;
    const invalid = (cause: string): AdminError => new AdminError('invalid_request', `${cause}; nothing was changed`);

    for await (const line of lines) {
      if (++number === 1) {
        const format = header.safeParse(parseJson(line)).data?.llmgw_backup;
        if (format === undefined) throw invalid('this is not a backup of llmgw');
        refuseIfNewer('the backup', format);
        const ids = origin.safeParse(parseJson(line)).data?.store_ids;
        if (!ids) throw invalid('line 1 of the backup is damaged');
        for (const id of ids) await new StoreIdTable(this.db).inherit(id);
        await sql`truncate ${sql.join([...tables, ...neverKept].map((name) => sql.table(name)))}`.execute(this.db);
      } else if (table && line.startsWith('[')) {
        const { rows } = await sql`insert into ${sql.table(table)} select * from ${rowsOf(table, line)} returning 1`
          .execute(this.db)
          .catch((error: unknown) => {
            throw error instanceof UserError
              ? error
              : invalid(`line ${number} of the backup is damaged (${messageOf(error)})`);
          });
        count += rows.length;
      } else {
        const found = marker.safeParse(parseJson(line)).data;
        if (!found) throw invalid(`line ${number} of the backup is damaged`);
        if ('table' in found) table = found.table;
        else if (found.rows === count) return this.#finish(count);
      }
    }
    throw invalid(number === 0 ? 'the backup is empty' : 'the backup is not whole');
  }

  /** The rows' versions are from another history, and must not look like changes that are yet to come. */
  async #finish(count: number): Promise<number> {
    await sql`update scopes set version = 0`.execute(this.db);
    await sql`update llmgw_store set tenancy_version = tenancy_version + 1, restored_version = tenancy_version + 1`.execute(
      this.db,
    );
    await sql`select setval(pg_get_serial_sequence('audit', 'id'), coalesce(max(id), 0) + 1, false) from audit`.execute(
      this.db,
    );
    return count;
  }
}
