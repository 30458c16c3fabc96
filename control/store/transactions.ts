import { sql } from 'kysely';
import { UnavailableError } from '../../common/errors.js';
import type { Database } from './schema.js';

const endLimitMs = 5000;

/** After a failover the id alone may be another's. */
interface Transaction {
  readonly id: string;
  readonly pid: number;
}

/** A transaction may outlive its connection: its commit may be delayed on the network, or wait for a synchronous standby. */
export class Transactions {
  constructor(private readonly db: Database) {}

  /** The one that these tables are in. */
  current(): Promise<Transaction> {
    const id = sql<string>`pg_current_xact_id()::xid::text`.as('id');
    return this.db.selectNoFrom([id, sql<number>`pg_backend_pid()`.as('pid')]).executeTakeFirstOrThrow();
  }

  /** Afterwards it is either visible or will never be. */
  async end({ id, pid }: Transaction): Promise<void> {
    const { rows } = await sql<{ ended: boolean }>`select pg_terminate_backend(pid, ${endLimitMs}) as ended
      from pg_stat_activity
      where usename = session_user and pid = ${pid} and backend_xid::text = ${id}`.execute(this.db);
    if (rows.some(({ ended }) => !ended)) throw new UnavailableError('an earlier change is still being stored');
  }
}
