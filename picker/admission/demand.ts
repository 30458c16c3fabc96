interface BandDemand {
  inflight: number;
  peak: number;
  atMs: number;
}

export interface HigherDemand {
  readonly heldSlots: number;
  /** The most that they have lately held at once. */
  readonly peakSlots: number;
  /** Whether one of their requests is running, or has only just ended. */
  readonly isActive: boolean;
}

/** A priority's demand as another picker is told it. */
export interface Peak {
  readonly priority: number;
  readonly slots: number;
  readonly ageMs: number;
}

const activeMs = 10_000;
const peakDecayMs = 30_000;
const memoryMs = 5 * 60_000;

/** How much of one model each priority has been using. */
export class Demand {
  readonly #byPriority = new Map<number, BandDemand>();

  change(priority: number, by: number, nowMs: number): void {
    const demand = this.#byPriority.get(priority) ?? { inflight: 0, peak: 0, atMs: nowMs };
    this.#byPriority.set(priority, demand);
    demand.peak = Math.max(peakOf(demand, nowMs), demand.inflight + by);
    demand.inflight += by;
    demand.atMs = nowMs;
  }

  peaksAt(nowMs: number): Peak[] {
    return [...this.#byPriority]
      .map(([priority, demand]) =>
        demand.inflight > 0
          ? { priority, slots: peakOf(demand, nowMs), ageMs: 0 }
          : { priority, slots: demand.peak, ageMs: nowMs - demand.atMs },
      )
      .filter(({ ageMs }) => ageMs <= memoryMs);
  }

  /** Of two accounts, the later stands. */
  learn({ priority, slots, ageMs }: Peak, nowMs: number): void {
    const known = this.#byPriority.get(priority);
    if (known && (known.inflight > 0 || known.atMs >= nowMs - ageMs)) return;
    this.#byPriority.set(priority, { inflight: 0, peak: slots, atMs: nowMs - ageMs });
  }

  isRunning(priority: number): boolean {
    return (this.#byPriority.get(priority)?.inflight ?? 0) > 0;
  }

  /** Undefined if no higher priority has been seen lately. */
  above(priority: number, nowMs: number): HigherDemand | undefined {
    let [peakSlots, heldSlots, quietMs] = [0, 0, Infinity];
    for (const [other, demand] of this.#byPriority) {
      if (other <= priority) continue;
      peakSlots += peakOf(demand, nowMs);
      heldSlots += demand.inflight;
      quietMs = Math.min(quietMs, demand.inflight > 0 ? 0 : nowMs - demand.atMs);
    }
    return quietMs > memoryMs ? undefined : { peakSlots, heldSlots, isActive: quietMs < activeMs };
  }
}

function peakOf({ inflight, peak, atMs }: BandDemand, nowMs: number): number {
  return Math.max(inflight, peak * Math.exp((atMs - nowMs) / peakDecayMs));
}
