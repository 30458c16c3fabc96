export interface BreakerPolicy {
  /** In a row. */
  readonly failures: number;
  readonly openMs: number;
  readonly maxOpenMs: number;
}

/** Closed, it passes everything. Open, nothing. Half open, one trial every `openMs`, whose result closes or reopens it. */
export class Breaker {
  #failures = 0;
  #open: { readonly forMs: number; readonly untilMs: number; nextTrialMs: number } | undefined;

  state(nowMs: number): 'closed' | 'open' | 'half-open' {
    if (!this.#open) return 'closed';
    return nowMs < this.#open.untilMs ? 'open' : 'half-open';
  }

  allows(nowMs: number): boolean {
    return !this.#open || nowMs >= this.#open.nextTrialMs;
  }

  /** If the request is the trial, this returns the way to offer that again. */
  dispatched(nowMs: number, policy: BreakerPolicy): (() => void) | undefined {
    const open = this.#open;
    if (!open || !this.allows(nowMs)) return undefined;
    const nextTrialMs = (open.nextTrialMs = nowMs + policy.openMs);
    return () => {
      if (open.nextTrialMs === nextTrialMs) open.nextTrialMs = nowMs;
    };
  }

  close(): void {
    this.#failures = 0;
    this.#open = undefined;
  }

  failed(nowMs: number, policy: BreakerPolicy): void {
    if (++this.#failures >= policy.failures || this.#open) this.trip(nowMs, policy);
  }

  /** One fault fails many requests at once. Those that end while the breaker is open do not lengthen its wait. */
  trip(nowMs: number, policy: BreakerPolicy): void {
    if (this.state(nowMs) === 'open') return;
    const forMs = Math.min(this.#open ? 2 * this.#open.forMs : policy.openMs, policy.maxOpenMs);
    this.#open = { forMs, untilMs: nowMs + forMs, nextTrialMs: nowMs + forMs };
  }
}
