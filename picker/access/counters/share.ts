import type { Clock } from '../../../common/clock.js';
import { type Claim, type Meter, windowSeconds } from './counters.js';

/** One picker's part of each limit, for while there is no Redis. */
export class Share {
  /** When each number of pickers was last seen. */
  readonly #seenAtMs = new Map<number, number>();

  constructor(
    private readonly pickers: () => number,
    private readonly clock: Pick<Clock, 'nowMs'>,
  ) {}

  /**
   * The most pickers of the last minute. What one that has gone admitted is still in the window, and a control service that has
   * just started has yet to hear from them all.
   */
  countPickers(): number {
    const nowMs = this.clock.nowMs();
    this.#seenAtMs.set(this.pickers(), nowMs);
    for (const [count, atMs] of this.#seenAtMs)
      if (nowMs - atMs > (windowSeconds + 2) * 1000) this.#seenAtMs.delete(count);
    return Math.max(...this.#seenAtMs.keys());
  }

  of(claim: Claim): Claim {
    const pickers = this.countPickers();
    return { ...claim, meters: claim.meters.map((meter) => shareOf(meter, pickers, claim)) };
  }
}

/** Never so little that a request which fits the whole could not go at all. */
function shareOf({ scopeId, rpm, tpm, concurrency, budget }: Meter, pickers: number, { tokens }: Claim): Meter {
  const part = (limit: number | undefined, atLeast = 1): number | undefined =>
    limit && Math.min(limit, Math.max(atLeast, Math.floor(limit / pickers)));
  const { limitMicros = 0n, storedMicros = 0n } = budget ?? {};
  const leftMicros = limitMicros > storedMicros ? limitMicros - storedMicros : 0n;
  return {
    scopeId,
    rpm: part(rpm),
    tpm: part(tpm, tokens),
    concurrency: part(concurrency),
    budget: budget && { ...budget, limitMicros: limitMicros - leftMicros + leftMicros / BigInt(pickers) },
  };
}
