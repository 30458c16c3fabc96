import { setTimeout as sleep } from 'node:timers/promises';
import { periodEndMs } from '../../common/money.js';

/** A budget starts afresh at the end of a month, which a test that fills one must not run across. */
export async function awayFromMonthEnd(): Promise<void> {
  const leftMs = periodEndMs('month', Date.now()) - Date.now();
  if (leftMs < 50_000) await sleep(leftMs + 100);
}
