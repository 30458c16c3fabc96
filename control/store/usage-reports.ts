import { type RawBuilder, sql } from 'kysely';
import { type Database, type Sum, sums } from './schema.js';

const inUtc = (pattern: string): RawBuilder<string> => sql`to_char(hour at time zone 'UTC', ${sql.lit(pattern)})`;

const groupings = {
  org: sql.ref<string>('org_id'),
  team: sql.ref<string>('team_id'),
  project: sql.ref<string>('project_id'),
  key: sql.ref<string>('key_id'),
  model: sql.ref<string>('served_model'),
  requested_model: sql.ref<string>('model'),
  hour: inUtc('YYYY-MM-DD"T"HH24:00"Z"'),
  day: inUtc('YYYY-MM-DD'),
  month: inUtc('YYYY-MM'),
};

export type Grouping = keyof typeof groupings;

export interface ReportQuery {
  /** On the hour. `to` is not included. */
  readonly from: Date;
  readonly to: Date;
  readonly by: readonly Grouping[];
  readonly only: Partial<Record<Grouping, readonly string[]>>;
  readonly maxRows: number;
}

export type ReportRow = Partial<Record<Grouping, string>> & Record<Sum, string>;

/** Reads the hourly rollups and nothing else, so its cost does not grow with the number of requests. */
export class UsageReports {
  constructor(private readonly db: Database) {}

  async sum({ from, to, by, only, maxRows }: ReportQuery): Promise<ReportRow[]> {
    let query = this.db
      .selectFrom('usage_hourly')
      .select([
        ...by.map((name) => groupings[name].as(name)),
        ...sums.map((sum) => sql`sum(${sql.ref(sum)})::text`.as(sum)),
      ])
      .where('hour', '>=', from)
      .where('hour', '<', to)
      .having(sql<boolean>`count(*) > 0`)
      .limit(maxRows);
    for (const name of by) query = query.groupBy(groupings[name]);
    for (const [name, values] of Object.entries(only))
      query = query.where(sql<boolean>`${groupings[name as Grouping]} = any(${values})`);
    return (await query.execute()) as ReportRow[];
  }
}
