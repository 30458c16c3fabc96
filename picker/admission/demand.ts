interface BandDemand {
  inflight: number;
  peak: number;
  atMs: number;
}

const peakDecayMs = 30_000;
const memoryMs = 5 * 60_000;

/** How much of one model each priority has been using. */
export class Demand {
  readonly #byPriority = new Map<number, BandDemand>();

  change(priority: number, by: 1 | -1, nowMs: number): void {
    const demand = this.#byPriority.get(priority) ?? { inflight: 0, peak: 0, atMs: nowMs };
    this.#byPriority.set(priority, demand);
    demand.peak = Math.max(peakOf(demand, nowMs), demand.inflight + by);
    demand.inflight += by;
    demand.atMs = nowMs;
  }

  /** The slots that higher priorities have lately used and do not hold now, or undefined if they have not been seen. */
  expectedAbove(priority: number, nowMs: number): number | undefined {
    let slots: number | undefined;
    for (const [other, demand] of this.#byPriority) {
      if (other <= priority || (demand.inflight === 0 && nowMs - demand.atMs > memoryMs)) continue;
      slots = (slots ?? 0) + peakOf(demand, nowMs) - demand.inflight;
    }
    return slots;
  }
}

function peakOf({ inflight, peak, atMs }: BandDemand, nowMs: number): number {
  return Math.max(inflight, peak * Math.exp((atMs - nowMs) / peakDecayMs));
}
