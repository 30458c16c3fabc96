import { sql } from 'kysely';
import type { Database } from './schema.js';

export interface StandbyRow {
  readonly control: string;
  readonly release: string;
  /** Of its config, by setting. */
  readonly digests: Readonly<Record<string, string>>;
}

/** Controls have no link to each other, so a standby leaves word here. */
export class StandbyTable {
  constructor(private readonly db: Database) {}

  async report({ control, release, digests }: StandbyRow): Promise<void> {
    const news = {
      release,
      digests: sql<StandbyRow['digests']>`${JSON.stringify(digests)}::jsonb`,
      seen_at: sql<Date>`now()`,
    };
    await this.db
      .insertInto('standbys')
      .values({ control, ...news })
      .onConflict((conflict) => conflict.column('control').doUpdateSet(news))
      .execute();
  }

  seenWithin(ms: number): Promise<StandbyRow[]> {
    return this.db
      .selectFrom('standbys')
      .select(['control', 'release', 'digests'])
      .where('seen_at', '>', sql<Date>`now() - ${ms} * interval '1 millisecond'`)
      .orderBy('control')
      .execute();
  }
}
