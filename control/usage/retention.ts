import { setImmediate as nextTurn } from 'node:timers/promises';
import { periodName } from '../../common/money.js';
import type { Store } from '../store/store.js';

const rowsAtOnce = 5000;
const quarterMs = 92 * 86_400_000;

/** Removes the rows of single requests once they are old, a few at a time so that intake goes on. Rollups and the audit log stay. */
export async function removeExpired({ tables: { usage, pickers } }: Store, retentionMs: number): Promise<void> {
  const nowMs = Date.now();
  // An estimate's final record may still be in a spool, and without the estimate it would count as another request.
  const cutoffs = { final: new Date(nowMs - retentionMs), estimate: new Date(nowMs - retentionMs - quarterMs) };
  while ((await usage.removeRequestsBefore(cutoffs, rowsAtOnce)) === rowsAtOnce) await nextTurn();
  await usage.removeSpendBefore(periodName('month', nowMs - quarterMs));
  await pickers.removeGoneBefore(new Date(nowMs - quarterMs));
}
