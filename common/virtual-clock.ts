import type { CancelTimer, Clock } from './clock.js';

interface Timer {
  readonly dueMs: number;
  readonly sequence: number;
  /** Unset once cancelled. The entry leaves the heap when its time comes. */
  callback: (() => void) | undefined;
}

const MAX_TIMERS_PER_RUN = 100_000_000;

/** A clock that moves only when told to. Timers fire synchronously, by time and then in the order they were set. */
export class VirtualClock implements Clock {
  private readonly heap: Timer[] = [];
  private timeMs = 0;
  private timersSet = 0;

  nowMs(): number {
    return this.timeMs;
  }

  after(delayMs: number, callback: () => void): CancelTimer {
    if (Number.isNaN(delayMs)) throw new RangeError('A timer needs a delay in milliseconds, not NaN.');
    const timer: Timer = { dueMs: this.timeMs + Math.max(0, delayMs), sequence: this.timersSet++, callback };
    this.push(timer);
    return () => {
      timer.callback = undefined;
    };
  }

  /** Moves time on by `ms`, firing every timer that falls due, including those set on the way. */
  advance(ms: number): void {
    if (!Number.isFinite(ms) || ms < 0) throw new RangeError(`Advance by a finite time of 0 ms or more, not ${ms}.`);
    const endMs = this.timeMs + ms;
    this.fireUntil(endMs, MAX_TIMERS_PER_RUN);
    this.timeMs = Math.max(this.timeMs, endMs);
  }

  /** Fires timers until none is left, and stops at the time of the last. Throws rather than fire over `maxTimers`. */
  runUntilIdle(maxTimers = MAX_TIMERS_PER_RUN): void {
    this.fireUntil(Number.MAX_VALUE, maxTimers);
  }

  private fireUntil(endMs: number, maxTimers: number): void {
    let fired = 0;
    for (let timer = this.heap[0]; timer && timer.dueMs <= endMs; timer = this.heap[0]) {
      if (timer.callback && fired++ === maxTimers) {
        throw new Error(`Timers are still due after ${maxTimers} have fired; stop the one that keeps setting itself.`);
      }
      this.removeFirst();
      if (!timer.callback) continue;
      this.timeMs = timer.dueMs;
      timer.callback();
    }
  }

  private push(timer: Timer): void {
    let index = this.heap.length;
    while (index > 0) {
      const parentIndex = (index - 1) >> 1;
      const parent = this.heap[parentIndex];
      if (!parent || !firesBefore(timer, parent)) break;
      this.heap[index] = parent;
      index = parentIndex;
    }
    this.heap[index] = timer;
  }

  private removeFirst(): void {
    const last = this.heap.pop();
    if (!last || this.heap.length === 0) return;
    let index = 0;
    for (;;) {
      const leftIndex = 2 * index + 1;
      const left = this.heap[leftIndex];
      const right = this.heap[leftIndex + 1];
      const child = left && right && firesBefore(right, left) ? right : left;
      if (!child || !firesBefore(child, last)) break;
      this.heap[index] = child;
      index = child === left ? leftIndex : leftIndex + 1;
    }
    this.heap[index] = last;
  }
}

function firesBefore(a: Timer, b: Timer): boolean {
  return a.dueMs < b.dueMs || (a.dueMs === b.dueMs && a.sequence < b.sequence);
}
