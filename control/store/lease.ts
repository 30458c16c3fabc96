import { type RawBuilder, sql } from 'kysely';
import { sessionPrefix } from './fence.js';
import { refuseIfNewer } from './migrations.js';
import type { Database } from './schema.js';

export interface Lease {
  readonly epoch: number;
  /** The id of the control that took it last. */
  readonly control: string;
  /** Names the lock on a data folder that the leader's process has. Empty once the lease is given up. */
  readonly folderLock: string;
  readonly hasExpired: boolean;
}

interface Claim extends Pick<Lease, 'control' | 'folderLock'> {
  /** Whatever the database says, the new epoch is higher than this. */
  readonly aboveEpoch: number;
  readonly lengthMs: number;
}

/** The one row that says who leads. Each change is a single statement, so a frozen control never holds the row. */
export class LeaseTable {
  /** The last that this process took. Its writes commit only while the row has it. */
  takenEpoch: number | undefined;

  constructor(
    private readonly db: Database,
    private readonly storeName: string,
    private readonly isShared: boolean,
  ) {}

  async read(): Promise<Lease> {
    const row = await this.db
      .selectFrom(['leader', 'llmgw_store'])
      .select(['epoch', 'control', 'folder_lock', 'schema_version'])
      .select(sql<boolean>`expires_at <= now()`.as('hasExpired'))
      .executeTakeFirstOrThrow();
    // A newer control may have migrated the database since this one started.
    refuseIfNewer(this.storeName, row.schema_version);
    return { epoch: Number(row.epoch), control: row.control, folderLock: row.folder_lock, hasExpired: row.hasExpired };
  }

  /**
   * Returns the new epoch, unless the lease has been renewed or taken since it was seen. The epoch is at least the time, so
   * that it also rises across a move to a new or restored database.
   */
  async take(seen: Lease, { control, folderLock, aboveEpoch, lengthMs }: Claim): Promise<number | undefined> {
    const epoch = sql<string>`greatest(epoch + 1, ${aboveEpoch + 1}, (extract(epoch from now()) * 1000)::bigint)`;
    const row = await this.db
      .updateTable('leader')
      .set({ epoch, control, folder_lock: folderLock, expires_at: fromNow(lengthMs) })
      .where('epoch', '=', String(seen.epoch))
      .where(sql<boolean>`(expires_at <= now() or folder_lock = ${folderLock} or ${!this.isShared})`)
      .returning('epoch')
      .executeTakeFirst();
    return row && (this.takenEpoch = Number(row.epoch));
  }

  /** False if another has taken it. One that has only run out is still this control's. It throws if a newer release has migrated the database. */
  async renew(epoch: number, lengthMs: number): Promise<boolean> {
    const update = this.db
      .updateTable('leader')
      .set({ expires_at: fromNow(lengthMs) })
      .where('epoch', '=', String(epoch))
      .where('folder_lock', '<>', '');
    const version = this.db.selectFrom('llmgw_store').select('schema_version').as('version');
    const row = await update.returning(version).executeTakeFirst();
    if (row) refuseIfNewer(this.storeName, row.version ?? 0);
    return row !== undefined;
  }

  async release(epoch: number): Promise<void> {
    await this.db
      .updateTable('leader')
      .set({ folder_lock: '', expires_at: fromNow(0) })
      .where('epoch', '=', String(epoch))
      .execute();
  }

  /** The transactions of earlier leaders cannot commit, but a frozen one would keep its locks. */
  async endTransactionsBefore(epoch: number): Promise<void> {
    await sql`select pg_terminate_backend(pid) from pg_stat_activity
      where datname = current_database() and usename = session_user
        and substring(application_name from '^' || ${sql.raw(sessionPrefix)} || '([0-9]{1,18})$')::bigint < ${epoch}`.execute(
      this.db,
    );
  }
}

function fromNow(ms: number): RawBuilder<Date> {
  return sql`now() + ${ms} * interval '1 millisecond'`;
}
