import type { Clock } from '../../common/clock.js';
import type { Candidate } from '../scheduling/candidate.js';
import type { EngineLoad } from './engine-load.js';
import { type HealthPolicy, ReplicaHealth } from './health.js';
import type { Endpoint } from './snapshot.js';

const completionWindowMs = 30_000;

/** An endpoint and all that the picker has observed of it. It outlives snapshots. */
export class Replica {
  readonly health: ReplicaHealth;
  /** `ip:port`, once the host's name has resolved and Envoy has been told. */
  address: string | undefined;
  /** Counts derive from this set, so they cannot drift. */
  readonly leases = new Set<Lease>();
  #scraped: { readonly load: EngineLoad; readonly leases: number } | undefined;
  #completions = { decayedCount: 0, atMs: 0 };

  constructor(
    public endpoint: Endpoint,
    policy: HealthPolicy,
    private readonly clock: Clock,
  ) {
    this.health = new ReplicaHealth(policy, clock);
  }

  get metricsAreStale(): boolean {
    return this.#scraped === undefined;
  }

  /** `undefined` forgets the last scrape: old figures would mislead more than none. */
  scraped(load: EngineLoad | undefined): void {
    this.#scraped = load && { load, leases: this.leases.size };
  }

  completed(): void {
    this.#completions = { decayedCount: this.#recentCompletions() + 1, atMs: this.clock.nowMs() };
  }

  /** The last scrape, brought up to date with the leases taken and released since. */
  asCandidate(): Candidate & { readonly replica: Replica } {
    const { id, priority, maxConcurrency } = this.endpoint;
    const load = this.#scraped?.load;
    let running: number | undefined;
    let waiting: number | undefined;
    if (this.#scraped && load?.running !== undefined && load.waiting !== undefined) {
      const total = Math.max(0, load.running + load.waiting + this.leases.size - this.#scraped.leases);
      // An engine with a queue is running all that it can, whatever its configured limit.
      running = Math.min(total, load.waiting > 0 ? load.running : (maxConcurrency ?? Infinity));
      waiting = total - running;
    }
    const completions = this.#recentCompletions();
    return {
      replica: this,
      id,
      health: this.address === undefined ? 'down' : this.health.level,
      priority,
      capacity: maxConcurrency,
      inflight: this.leases.size,
      running,
      waiting,
      kvUsage: load?.kvUsage,
      completionsPerSecond: completions < 0.5 ? undefined : (1000 * completions) / completionWindowMs,
    };
  }

  #recentCompletions(): number {
    const { decayedCount, atMs } = this.#completions;
    return decayedCount * Math.exp((atMs - this.clock.nowMs()) / completionWindowMs);
  }
}

/** One request's place on a replica. Whoever holds it must release it; releasing twice is harmless. */
export class Lease {
  constructor(private replica: Replica) {
    replica.leases.add(this);
    replica.health.dispatched();
  }

  /** Envoy retried, and another replica is serving. */
  moveTo(replica: Replica): void {
    if (this.replica.leases.delete(this)) replica.leases.add(this);
    this.replica = replica;
  }

  release(): void {
    this.replica.leases.delete(this);
  }
}
