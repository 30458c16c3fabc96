import { Kysely, PostgresDialect, type PostgresPool } from 'kysely';
import { messageOf, UserError } from '../../common/errors.js';
import { AuditTable } from './audit.js';
import { Backups } from './backup.js';
import type { Connections } from './connections.js';
import { fenced } from './fence.js';
import { FleetTables } from './fleet.js';
import { LeaseTable } from './lease.js';
import { LinkTable } from './links.js';
import { migrate } from './migrations.js';
import { PickerTable } from './pickers.js';
import { RootTokenTable } from './root-tokens.js';
import type { Database } from './schema.js';
import { ScopeTable } from './scopes.js';
import { SettingsTable } from './settings.js';
import { StandbyTable } from './standbys.js';
import { StoreIdTable } from './store-ids.js';
import { TokenTable } from './tokens.js';
import { Transactions } from './transactions.js';
import { UsageReports } from './usage-reports.js';
import { UsageTables } from './usage.js';
import { UserTables } from './users.js';

export class Tables {
  readonly scopes: ScopeTable;
  readonly usage: UsageTables;
  readonly reports: UsageReports;
  readonly audit: AuditTable;
  readonly tokens: TokenTable;
  readonly rootTokens: RootTokenTable;
  readonly storeIds: StoreIdTable;
  readonly standbys: StandbyTable;
  readonly users: UserTables;
  readonly links: LinkTable;
  readonly settings: SettingsTable;
  readonly pickers: PickerTable;
  readonly fleet: FleetTables;
  readonly backups: Backups;
  readonly transactions: Transactions;

  constructor(db: Database) {
    this.scopes = new ScopeTable(db);
    this.usage = new UsageTables(db);
    this.reports = new UsageReports(db);
    this.audit = new AuditTable(db);
    this.tokens = new TokenTable(db);
    this.rootTokens = new RootTokenTable(db);
    this.storeIds = new StoreIdTable(db);
    this.standbys = new StandbyTable(db);
    this.users = new UserTables(db);
    this.links = new LinkTable(db);
    this.settings = new SettingsTable(db);
    this.pickers = new PickerTable(db);
    this.fleet = new FleetTables(db);
    this.backups = new Backups(db);
    this.transactions = new Transactions(db);
  }
}

/** Control's database. Nothing outside this folder knows SQL, or which of the two kinds it is. */
export class Store {
  /** For single statements. Inside `read` or `write`, use the tables given: the embedded store would wait for itself. */
  readonly tables: Tables;
  readonly name: string;
  /** Whether other controls can reach it. The embedded store is kept from them by the lock on its folder. */
  readonly isShared: boolean;
  readonly lease: LeaseTable;
  private readonly db: Database;

  /** The lease has a connection of its own where there can be several, so that no busy pool makes it run out. */
  private constructor(
    connections: Connections,
    private readonly forLease?: Connections,
  ) {
    [this.name, this.isShared] = [connections.name, forLease !== undefined];
    this.lease = new LeaseTable(databaseOn(forLease ?? connections), this.name, this.isShared);
    this.db = databaseOn(forLease ? fenced(connections, () => this.lease.takenEpoch) : connections);
    this.tables = new Tables(this.db);
  }

  /** `vet` sees it before anything in it is changed, and so it may have no tables. */
  static async open(
    place: { readonly url: string } | { readonly folder: string },
    vet?: (store: Store) => Promise<void>,
  ): Promise<Store> {
    let store: Store;
    if ('url' in place) {
      const { openPostgres } = await import('./postgres.js');
      store = new Store(
        openPostgres(place.url, { max: 8, queryLimitMs: 30_000 }),
        openPostgres(place.url, { max: 1, queryLimitMs: 5000 }),
      );
    } else store = new Store(await (await import('./embedded.js')).openEmbedded(place.folder));
    try {
      await vet?.(store);
      await migrate(store.db, store.name);
    } catch (cause) {
      await store.close();
      if (cause instanceof UserError) throw cause;
      throw new UserError(`cannot set up ${store.name}: ${messageOf(cause)}; give llmgw a database of its own`, {
        cause,
      });
    }
    return store;
  }

  /** All that the task reads is from one moment. */
  read<Result>(task: (tables: Tables) => Promise<Result>): Promise<Result> {
    return this.db
      .transaction()
      .setIsolationLevel('repeatable read')
      .setAccessMode('read only')
      .execute((tx) => task(new Tables(tx)));
  }

  write<Result>(task: (tables: Tables) => Promise<Result>): Promise<Result> {
    return this.db.transaction().execute((tx) => task(new Tables(tx)));
  }

  async close(): Promise<void> {
    await Promise.all([this.db.destroy(), this.forLease?.end()]);
  }
}

function databaseOn(connections: Connections): Database {
  // Kysely's type also asks for cursors and row counts, which no query here uses.
  return new Kysely({ dialect: new PostgresDialect({ pool: connections as unknown as PostgresPool }) });
}
