import { Kysely, PostgresDialect, type PostgresPool } from 'kysely';
import { messageOf, UserError } from '../../common/errors.js';
import { AuditTable } from './audit.js';
import { Backups } from './backup.js';
import type { Connections } from './connections.js';
import { FleetTables } from './fleet.js';
import { migrate } from './migrations.js';
import { PickerTable } from './pickers.js';
import type { Database } from './schema.js';
import { ScopeTable } from './scopes.js';
import { TokenTable } from './tokens.js';
import { UsageReports } from './usage-reports.js';
import { UsageTables } from './usage.js';

export class Tables {
  readonly scopes: ScopeTable;
  readonly usage: UsageTables;
  readonly reports: UsageReports;
  readonly audit: AuditTable;
  readonly tokens: TokenTable;
  readonly pickers: PickerTable;
  readonly fleet: FleetTables;
  readonly backups: Backups;

  constructor(db: Database) {
    this.scopes = new ScopeTable(db);
    this.usage = new UsageTables(db);
    this.reports = new UsageReports(db);
    this.audit = new AuditTable(db);
    this.tokens = new TokenTable(db);
    this.pickers = new PickerTable(db);
    this.fleet = new FleetTables(db);
    this.backups = new Backups(db);
  }
}

/** Control's database. Nothing outside this folder knows SQL, or which of the two kinds it is. */
export class Store {
  /** For single statements. Inside `read` or `write`, use the tables given: the embedded store would wait for itself. */
  readonly tables: Tables;

  private constructor(
    readonly name: string,
    private readonly db: Database,
  ) {
    this.tables = new Tables(db);
  }

  static async open(place: { readonly url: string } | { readonly folder: string }): Promise<Store> {
    const connections: Connections =
      'url' in place
        ? (await import('./postgres.js')).openPostgres(place.url)
        : await (await import('./embedded.js')).openEmbedded(place.folder);
    // Kysely's type also asks for cursors and row counts, which no query here uses.
    const db: Database = new Kysely({ dialect: new PostgresDialect({ pool: connections as unknown as PostgresPool }) });
    try {
      await migrate(db, connections.name);
    } catch (cause) {
      await connections.end();
      if (cause instanceof UserError) throw cause;
      throw new UserError(`cannot set up ${connections.name}: ${messageOf(cause)}; give llmgw a database of its own`, {
        cause,
      });
    }
    return new Store(connections.name, db);
  }

  /** All that the task reads is from one moment. */
  read<Result>(task: (tables: Tables) => Promise<Result>): Promise<Result> {
    return this.db
      .transaction()
      .setIsolationLevel('repeatable read')
      .execute((tx) => task(new Tables(tx)));
  }

  write<Result>(task: (tables: Tables) => Promise<Result>): Promise<Result> {
    return this.db.transaction().execute((tx) => task(new Tables(tx)));
  }

  close(): Promise<void> {
    return this.db.destroy();
  }
}
