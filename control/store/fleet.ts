import type { Selectable } from 'kysely';
import type { Database, Schema } from './schema.js';

export type NodeRow = Selectable<Schema['nodes']>;

/** What operators want of the fleet. What it has and runs is never stored: the agents say that. */
export class FleetTables {
  constructor(private readonly db: Database) {}

  nodes(): Promise<NodeRow[]> {
    return this.db.selectFrom('nodes').selectAll().execute();
  }

  async saveNode(row: NodeRow): Promise<void> {
    await this.db
      .insertInto('nodes')
      .values(row)
      .onConflict((conflict) => conflict.column('id').doUpdateSet(row))
      .execute();
  }

  /** Its key and its tokens stop working. */
  async removeNode(id: string, fingerprint: string | undefined): Promise<void> {
    await this.db.deleteFrom('nodes').where('id', '=', id).execute();
    await this.db.deleteFrom('join_tokens').where('node_id', '=', id).execute();
    if (fingerprint === undefined) return;
    await this.db
      .insertInto('revoked_node_keys')
      .values({ fingerprint })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }

  async revokedKeys(): Promise<string[]> {
    return (await this.db.selectFrom('revoked_node_keys').selectAll().execute()).map(({ fingerprint }) => fingerprint);
  }

  async addJoinToken(sha256: string, node_id: string, expires_at: Date): Promise<void> {
    await this.db.deleteFrom('join_tokens').where('expires_at', '<', new Date()).execute();
    await this.db.insertInto('join_tokens').values({ sha256, node_id, expires_at }).execute();
  }

  /** Binds a token to the first key that uses it, and returns its node. */
  async useJoinToken(sha256: string, key_fingerprint: string): Promise<string | undefined> {
    const used = await this.db
      .updateTable('join_tokens')
      .set({ key_fingerprint })
      .where('sha256', '=', sha256)
      .where('expires_at', '>', new Date())
      .where((is) => is.or([is('key_fingerprint', 'is', null), is('key_fingerprint', '=', key_fingerprint)]))
      .returning('node_id')
      .executeTakeFirst();
    return used?.node_id;
  }

  deployments(): Promise<{ model: string; record: unknown }[]> {
    return this.db.selectFrom('deployments').selectAll().orderBy('model').execute();
  }

  /** Without a record, it is deleted. */
  async saveDeployment(model: string, record: object | undefined): Promise<void> {
    await this.db.deleteFrom('deployments').where('model', '=', model).execute();
    if (record)
      await this.db
        .insertInto('deployments')
        .values({ model, record: JSON.stringify(record) })
        .execute();
  }
}
