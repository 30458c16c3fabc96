import { sql } from 'kysely';
import { UnavailableError } from '../../common/errors.js';
import type { Database } from './schema.js';

const endLimitMs = 5000;

/** A transaction may outlive its connection: its commit may be delayed on the network, or wait for a synchronous standby. */
export class Transactions {
  constructor(private readonly db: Database) {}

  /** The id of the one that these tables are in. */
  async current(): Promise<string> {
    const id = sql<string>`pg_current_xact_id()::xid::text`.as('id');
    return (await this.db.selectNoFrom(id).executeTakeFirstOrThrow()).id;
  }

  /** Afterwards it is either visible or will never be. */
  async end(id: string): Promise<void> {
    const { rows } = await sql<{ ended: boolean }>`select pg_terminate_backend(pid, ${endLimitMs}) as ended
      from pg_stat_activity
      where datname = current_database() and usename = session_user and backend_xid::text = ${id}`.execute(this.db);
    if (rows.some(({ ended }) => !ended)) throw new UnavailableError('an earlier change is still being stored');
  }
}
