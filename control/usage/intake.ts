import type { UsageRecord } from '../../common/usage-record.js';
import type { Store } from '../store/store.js';
import type { SpendRow } from '../store/usage.js';
import { postingsFor } from './postings.js';

export interface Batch {
  readonly pickerId: string;
  readonly name: string;
  readonly records: readonly UsageRecord[];
}

/** Stores a batch with its rollups in one transaction, and returns the totals of spend that it touches. Repeating it is harmless. */
export function storeBatch(store: Store, { pickerId, name, records }: Batch): Promise<SpendRow[]> {
  return store.write(async ({ usage, pickers }) => {
    await usage.lock();
    const stored = await usage.find(records.map(({ request_id }) => request_id));
    const totals = await usage.post(postingsFor(records, stored));
    await pickers.setStoredBatch(pickerId, name);
    return totals;
  });
}
