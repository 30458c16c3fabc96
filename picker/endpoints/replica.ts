import { crc32 } from 'node:zlib';
import type { Clock } from '../../common/clock.js';
import { type Health, type HealthPolicy, ReplicaHealth } from './health.js';
import { ReplicaLoad } from './load.js';
import type { Ending } from '../usage/ending.js';
import type { Endpoint } from './endpoint.js';
import { Witnesses } from './witnesses.js';

/** Long enough for requests that died with a name's old host to time out, by default. Later ones are from a peer that still uses it. */
const formerAddressMs = 180_000;

/** An endpoint and all that the picker has observed of it. It outlives snapshots. */
export class Replica {
  readonly health: ReplicaHealth;
  readonly load: ReplicaLoad;
  /** For consistent hashing. Every picker derives the same one. */
  readonly seed: number;
  /** `ip:port`, once the host's name has resolved and Envoy has been told. */
  address: string | undefined;
  /** The requests that this picker has sent to it, whichever picker has their leases. */
  bookings = 0;
  /** For each address that it has left, until when that is not its own. */
  readonly #disownedUntilMs = new Map<string, number>();
  readonly #witnesses = new Witnesses();

  constructor(
    public endpoint: Endpoint,
    policy: HealthPolicy,
    private readonly clock: Clock,
  ) {
    this.health = new ReplicaHealth(policy, clock);
    this.load = new ReplicaLoad(endpoint, clock);
    this.seed = crc32(endpoint.id) | 0;
  }

  configure(endpoint: Endpoint, policy: HealthPolicy, address: string | undefined): void {
    this.endpoint = endpoint;
    this.load.configure(endpoint);
    this.health.policy = policy;
    if (this.address !== undefined && address !== this.address) this.#disown(this.address);
    this.address = address;
  }

  /** Whether a request that went there was this engine's. Its id or its name may have passed on since, and a peer's DNS may differ. */
  isAt({ address, url }: { readonly address: string; readonly url?: string }): boolean {
    const isJustLeft = this.clock.nowMs() < (this.#disownedUntilMs.get(address) ?? -Infinity);
    return address === this.address || (url === this.endpoint.url && !isJustLeft);
  }

  healthAt(nowMs: number): Health {
    return this.address === undefined ? 'down' : this.health.levelAt(nowMs);
  }

  /** `client` is the id of the request's key, or for a prefill its tenant. */
  ended(ending: Ending, client?: string): void {
    const { health } = this;
    switch (ending) {
      case 'completed':
        health.succeeded();
        this.#witnesses.served(client, this.clock.nowMs());
        this.load.completed();
        break;
      case 'engine_busy':
        health.coolDown();
        break;
      case 'engine_error':
        // A client can provoke a 500, so a single one costs the replica nothing.
        if (this.#witnesses.blameReplica(client, this.clock.nowMs())) health.failed();
        break;
      case 'engine_broke':
      case 'engine_silent':
        health.coolDown();
        health.failed();
        break;
      case 'refused':
      case 'cancelled':
      case 'rejected':
      case 'timed_out':
        break;
    }
  }

  #disown(address: string): void {
    const nowMs = this.clock.nowMs();
    for (const [former, untilMs] of this.#disownedUntilMs) if (untilMs <= nowMs) this.#disownedUntilMs.delete(former);
    this.#disownedUntilMs.set(address, nowMs + formerAddressMs);
  }
}
