import { setTimeout as sleep } from 'node:timers/promises';

/** Waits for a condition, and says whether it came about in time. */
export async function until(
  condition: () => boolean | Promise<boolean>,
  limitMs: number,
  everyMs = 10,
): Promise<boolean> {
  for (const endMs = performance.now() + limitMs; !(await condition());) {
    if (performance.now() >= endMs) return false;
    await sleep(everyMs);
  }
  return true;
}
