import type { Clock } from '../../../common/clock.js';
import {
  canPay,
  type Claim,
  type Counters,
  type HoldId,
  type Meter,
  rateInTheWay,
  type Reading,
  type Used,
  type Verdict,
} from './counters.js';
import { Window } from './window.js';

class ScopeCounters {
  readonly window = new Window();
  readonly running = new Set<string>();
  holds = 0;
  budget = { name: '', usedMicros: 0n };
}

interface Hold {
  readonly scopes: readonly ScopeCounters[];
  readonly corrections: readonly ((used: Used) => void)[];
}

const sweepMs = 60_000;

/** Counters for one picker. `redis.lua` does the same for many. */
export class MemoryCounters implements Counters {
  readonly #scopes = new Map<string, ScopeCounters>();
  readonly #holds = new Map<string, Hold>();
  #sweptAtMs = 0;

  constructor(private readonly clock: Pick<Clock, 'nowMs'>) {}

  reserve(claim: Claim): Promise<Verdict> {
    const { meters, tokens, costsMicros } = claim;
    const read = meters.map((meter) => ({ meter, reading: this.#read(meter, tokens) }));
    const index = read.some(({ meter, reading }) => rateInTheWay(meter, reading, tokens))
      ? -1
      : costsMicros.findIndex((cost) => read.every(({ meter, reading }) => canPay(meter, reading, cost)));
    const cost = costsMicros[index];
    if (cost !== undefined) this.hold(claim, cost);
    const readings = read.map(({ reading }) => reading);
    return Promise.resolve({ granted: cost === undefined ? undefined : index, meters, readings });
  }

  /** Reserves without asking whether it fits. */
  hold({ requestId, meters, tokens }: Claim, costMicros: bigint): void {
    const scopes = meters.map((meter) => this.#current(meter));
    const corrections = scopes.map((scope) => {
      const { window, budget } = scope;
      const correctTokens = window.add(this.#second, tokens);
      budget.usedMicros += costMicros;
      scope.running.add(requestId);
      scope.holds++;
      return (used: Used): void => {
        correctTokens(used.tokens);
        budget.usedMicros += used.costMicros - costMicros;
        scope.holds--;
      };
    });
    this.#holds.set(requestId, { scopes, corrections });
    this.#sweep();
  }

  release({ requestId }: HoldId): void {
    for (const { running } of this.#holds.get(requestId)?.scopes ?? []) running.delete(requestId);
  }

  settle(hold: HoldId, used: Used): void {
    this.release(hold);
    for (const correct of this.#holds.get(hold.requestId)?.corrections ?? []) correct(used);
    this.#holds.delete(hold.requestId);
  }

  get #second(): number {
    return Math.floor(this.clock.nowMs() / 1000);
  }

  #read(meter: Meter, claimedTokens: number): Reading {
    const { window, running, budget } = this.#current(meter);
    const hasWindow = (meter.rpm ?? meter.tpm) !== undefined;
    return {
      requests: hasWindow ? window.requests : 0,
      tokens: hasWindow ? window.tokens : 0,
      running: meter.concurrency === undefined ? 0 : running.size,
      usedMicros: meter.budget ? budget.usedMicros : 0n,
      waitSeconds: window.waitSeconds(meter, claimedTokens, this.#second),
    };
  }

  #current({ scopeId, budget }: Meter): ScopeCounters {
    const scope = this.#scopes.get(scopeId) ?? new ScopeCounters();
    this.#scopes.set(scopeId, scope);
    scope.window.slideTo(this.#second);
    // The holds of the last period keep the old object, and settle into that.
    const name = budget && `${budget.period}:${budget.history}`;
    if (name && scope.budget.name !== name) scope.budget = { name, usedMicros: 0n };
    if (budget && scope.budget.usedMicros < budget.floorMicros) scope.budget.usedMicros = budget.floorMicros;
    return scope;
  }

  /** An idle scope's spend need not be kept: its next claim brings it back as the floor. */
  #sweep(): void {
    if (this.clock.nowMs() - this.#sweptAtMs < sweepMs) return;
    this.#sweptAtMs = this.clock.nowMs();
    for (const [id, { window, holds }] of this.#scopes) {
      window.slideTo(this.#second);
      if (holds === 0 && window.requests === 0) this.#scopes.delete(id);
    }
  }
}
