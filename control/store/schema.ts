// The tables as queries see them. `migrations.ts` makes them. Integers of 64 bits and more are read as text.
import { type Generated, type Kysely, type RawBuilder, sql } from 'kysely';
import type { StaffRole } from '../../common/staff-roles.js';
import type { UsageRecord } from '../../common/usage-record.js';
import type { User } from '../accounts/user.js';
import type { ChangedFields } from '../changed-fields.js';
import type { Intent } from '../fleet/node.js';
import type { Scope } from '../tenancy/scope.js';

/** A usage record as it is stored. What the record lacks is null. */
export type UsageRow = { readonly at: Date } & {
  readonly [Field in Exclude<keyof UsageRecord, 'at_ms' | 'replaces_micros'>]-?: undefined extends UsageRecord[Field]
    ? Exclude<UsageRecord[Field], undefined> | null
    : UsageRecord[Field];
};

export const sums = [
  'requests',
  'estimated_requests',
  'prompt_tokens',
  'completion_tokens',
  'cached_tokens',
  'cost_micros',
] as const;
export type Sum = (typeof sums)[number];

export interface RollupKey extends Pick<
  UsageRow,
  'key_id' | 'project_id' | 'team_id' | 'org_id' | 'model' | 'served_model'
> {
  readonly hour: Date;
}

export interface Schema {
  llmgw_store: { schema_version: number; tenancy_version: string; restored_version: string };
  scopes: Scope & { version: string };
  key_use: { key_id: string; last_used_at: Date };
  usage: UsageRow;
  usage_hourly: RollupKey & Record<Sum, string>;
  spend: { period: string; scope_id: string; micros: string };
  audit: {
    id: Generated<string>;
    at: Generated<Date>;
    actor: string;
    action: string;
    target: string;
    target_id: string | null;
    details: ChangedFields;
  };
  admin_tokens: { name: string; sha256: string; roles: StaffRole[] | null; created_at: Generated<Date> };
  users: User;
  sessions: { sha256: string; user_id: string; expires_at: Date };
  links: { sha256: string; kind: 'claim' | 'setup' | 'reset'; target: string; sealed: string; expires_at: Date };
  settings: { name: string; record: unknown };
  pickers: { id: string; stored_batch: Generated<string>; is_connected: boolean; seen_at: Date };
  nodes: { id: string; intent: Intent; is_lost: boolean };
  node_keys: { fingerprint: string; node_id: string; is_revoked: boolean };
  join_tokens: { sha256: string; node_id: string; expires_at: Date; key_fingerprint: string | null };
  deployments: { model: string; record: unknown };
  capacity_profiles: { model: string; profile: string; record: unknown };
  leader: { epoch: string; control: string; folder_lock: string; expires_at: Date };
  root_tokens: { control: string; sha256: string; created_at: Generated<Date> };
  store_ids: { id: string; is_own: boolean };
  standbys: { control: string; release: string; digests: Readonly<Record<string, string>>; seen_at: Date };
}

export type Database = Kysely<Schema>;

/** Any number of rows as one parameter, to select from. A column that they lack is null. */
export function rowsOf(table: keyof Schema, rows: readonly object[] | string): RawBuilder<unknown> {
  const json =
    typeof rows === 'string'
      ? rows
      : JSON.stringify(rows, (_, value: unknown) => (typeof value === 'bigint' ? String(value) : value));
  return sql`jsonb_populate_recordset(null::${sql.table(table)}, ${json}::text::jsonb)`;
}

/** For `on conflict … do update set`. */
export function takeNew(columns: readonly string[]): RawBuilder<unknown> {
  return sql.join(columns.map((column) => sql`${sql.ref(column)} = ${sql.ref(`excluded.${column}`)}`));
}
