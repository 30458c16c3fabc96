import type { Clock } from '../../common/clock.js';
import { Breaker, type BreakerPolicy } from './breaker.js';
import type { EngineLoad } from '../../common/engines/engine-load.js';

export interface HealthPolicy {
  readonly cooldownMs: number;
  /** How long an engine may run requests without any progress. */
  readonly stallMs: number;
  readonly breaker: BreakerPolicy;
}

/**
 * A suspect replica has failed requests lately, and serves only when nothing healthy can. One bad client can make every
 * replica fail a few, and that must not take the model down. A replica that is down is known not to serve.
 */
export type Health = 'healthy' | 'suspect' | 'down';

export const conditions = ['ready', 'cooling', 'half_open', 'open', 'stalled', 'unreachable'] as const;
export type Condition = (typeof conditions)[number];

const probesUntilUnreachable = 3;

/** One replica's health, from its requests' outcomes and from the scraper's probes. */
export class ReplicaHealth {
  /** Until it has, it is taken for healthy, which is not the same as known to be. */
  hasAnswered = false;
  readonly #breaker = new Breaker();
  #coolUntilMs = -Infinity;
  #refusedProbes = 0;
  #stalled = false;
  #lastProgress: { readonly value: number; readonly atMs: number } | undefined;

  constructor(
    public policy: HealthPolicy,
    private readonly clock: Clock,
  ) {}

  get condition(): Condition {
    return this.#conditionAt(this.clock.nowMs());
  }

  /** Takes the time, because a decision asks every replica and reading the clock costs more than the answer. */
  levelAt(nowMs: number): Health {
    switch (this.#conditionAt(nowMs)) {
      case 'ready':
        return 'healthy';
      case 'half_open':
        return this.#breaker.allows(nowMs) ? 'healthy' : 'suspect';
      case 'cooling':
      case 'open':
        return 'suspect';
      case 'stalled':
      case 'unreachable':
        return 'down';
    }
  }

  /** The engine's port is closed, so whatever it had cached is gone. */
  get isRefusing(): boolean {
    return this.#refusedProbes > 0;
  }

  #conditionAt(nowMs: number): Condition {
    const breaker = this.#breaker.state(nowMs);
    if (this.#refusedProbes >= probesUntilUnreachable) return 'unreachable';
    if (this.#stalled) return 'stalled';
    if (breaker === 'open') return 'open';
    if (nowMs < this.#coolUntilMs || this.isRefusing) return 'cooling';
    return breaker === 'half-open' ? 'half_open' : 'ready';
  }

  dispatched(): (() => void) | undefined {
    return this.#breaker.dispatched(this.clock.nowMs(), this.policy.breaker);
  }

  succeeded(): void {
    this.#breaker.close();
  }

  failed(): void {
    this.#breaker.failed(this.clock.nowMs(), this.policy.breaker);
  }

  coolDown(): void {
    this.#coolUntilMs = this.clock.nowMs() + this.policy.cooldownMs;
  }

  probeRefused(): void {
    this.#refusedProbes++;
  }

  /** The probe could connect. `load` is undefined if it got no metrics, which says nothing of the engine's health. */
  probeConnected(load: EngineLoad | undefined): void {
    const nowMs = this.clock.nowMs();
    this.hasAnswered = true;
    if (this.isRefusing) {
      // The port is open again, so this is a new process, which is not to blame for the old one.
      this.#refusedProbes = 0;
      this.#coolUntilMs = -Infinity;
      this.#breaker.close();
      this.#lastProgress = undefined;
    }

    const progress = load?.running ? load.progress : undefined;
    if (progress !== this.#lastProgress?.value) {
      this.#lastProgress = progress === undefined ? undefined : { value: progress, atMs: nowMs };
    }
    this.#stalled = this.#lastProgress !== undefined && nowMs - this.#lastProgress.atMs >= this.policy.stallMs;
    // A stall also ends when its clients give up. The breaker then has the engine prove itself on one request.
    if (this.#stalled) this.#breaker.trip(nowMs, this.policy.breaker);
  }
}
