import { type Meter, windowSeconds } from './counters.js';

interface Bucket {
  requests: number;
  tokens: number;
}

/** The last minute, by the second. A bucket counts until its last moment is a minute old, so no minute holds more than the limit. */
export class Window {
  requests = 0;
  tokens = 0;
  /** Oldest first. */
  readonly #buckets = new Map<number, Bucket>();

  slideTo(nowSecond: number): void {
    for (const [second, { requests, tokens }] of this.#buckets) {
      if (second >= nowSecond - windowSeconds) return;
      this.requests -= requests;
      this.tokens -= tokens;
      this.#buckets.delete(second);
    }
  }

  /** Returns the way to correct the tokens, which does nothing once they have left the window. */
  add(second: number, tokens: number): (usedTokens: number) => void {
    const bucket = this.#buckets.get(second) ?? { requests: 0, tokens: 0 };
    this.#buckets.set(second, bucket);
    for (const sum of [bucket, this]) {
      sum.requests++;
      sum.tokens += tokens;
    }
    return (usedTokens) => {
      if (this.#buckets.get(second) === bucket) for (const sum of [bucket, this]) sum.tokens += usedTokens - tokens;
    };
  }

  waitSeconds({ rpm = Infinity, tpm = Infinity }: Meter, claimedTokens: number, nowSecond: number): number {
    let [requests, tokens, wait] = [this.requests + 1, this.tokens + claimedTokens, 0];
    for (const [second, bucket] of this.#buckets) {
      if (requests <= rpm && tokens <= tpm) break;
      requests -= bucket.requests;
      tokens -= bucket.tokens;
      wait = second + windowSeconds + 1 - nowSecond;
    }
    return wait;
  }
}
