// Waking a process costs more than most chores do. So each runs at the multiples of its period, and they share their wakings.
import type { CancelTimer } from './clock.js';

/** Give a chore a multiple of this as its period. */
export const tickMs = 200;

/** It is at least half a period, since a timer may fire just before its multiple. */
export function msUntilTurn(periodMs: number, nowMs = performance.now()): number {
  return periodMs * (Math.round(nowMs / periodMs) + 1) - nowMs;
}

/** It does not keep the process alive. */
export function repeat(periodMs: number, chore: () => void): CancelTimer {
  const awaitTurn = (): NodeJS.Timeout =>
    setTimeout(() => {
      timer = awaitTurn();
      chore();
    }, msUntilTurn(periodMs)).unref();
  let timer = awaitTurn();
  return () => clearTimeout(timer);
}
