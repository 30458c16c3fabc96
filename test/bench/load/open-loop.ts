import { setTimeout as sleep } from 'node:timers/promises';
import { seededRandom } from '../../../common/random.js';
import type { Outcome } from './client.js';

/** Poisson arrivals with an exact count, which are uniform draws in order. */
export function arrivalTimesMs(perSecond: number, seconds: number, seed: number): number[] {
  const random = seededRandom(seed);
  return Array.from({ length: Math.ceil(perSecond * seconds) }, () => random() * seconds * 1000).sort((a, b) => a - b);
}

/** Delays a schedule by `leadMs`, and fills that time as if the schedule had been repeating. */
export function withLeadIn(timesMs: readonly number[], turnMs: number, leadMs: number): number[] {
  const turns = Math.ceil(leadMs / turnMs) + 1;
  return Array.from({ length: turns }, (_, i) => timesMs.map((timeMs) => leadMs + timeMs - (turns - 1 - i) * turnMs))
    .flat()
    .filter((timeMs) => timeMs >= 0);
}

/** Sends each request when it is due, whatever became of the earlier ones, and waits for all the replies. */
export async function sendOnSchedule(
  timesMs: readonly number[],
  send: () => Promise<Outcome>,
  signal: AbortSignal,
): Promise<{ outcomes: Outcome[]; latenessMs: number[] }> {
  const startMs = performance.now();
  const replies: Promise<Outcome>[] = [];
  const latenessMs: number[] = [];
  for (const timeMs of timesMs) {
    const dueMs = startMs + timeMs;
    const waitMs = dueMs - performance.now();
    if (waitMs > 0) await sleep(Math.ceil(waitMs), undefined, { signal });
    latenessMs.push(Math.max(0, performance.now() - dueMs));
    replies.push(send());
  }
  return { outcomes: await Promise.all(replies), latenessMs };
}
