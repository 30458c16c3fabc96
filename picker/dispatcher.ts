import type { Fleet } from './endpoints/fleet.js';
import { Lease, type Replica } from './endpoints/replica.js';
import type { Scheduler } from './scheduling/scheduler.js';

/** All that a decision needs to know of a request. */
export interface Ticket {
  readonly kind: 'ticket';
  /** The requested model, then the fallbacks that the caller may use. */
  readonly models: readonly string[];
  /** Overrides each model's own. */
  readonly routingProfile: string | undefined;
  readonly pinnedReplica: string | undefined;
}

export interface Dispatch {
  /** In the order in which Envoy tries them. The lease is on the first. */
  readonly replicas: readonly [Replica, ...Replica[]];
  /** The caller owns it, and must release it. */
  readonly lease: Lease;
}

/** Picks and leases in one synchronous step, so that each decision sees all those before it. */
export class Dispatcher {
  constructor(
    private readonly fleet: Fleet,
    private readonly scheduler: Scheduler,
  ) {}

  /** Returns undefined if no replica can serve. */
  dispatch(ticket: Ticket): Dispatch | undefined {
    const { models, profiles, router } = this.fleet.snapshot;
    const override = ticket.routingProfile === undefined ? undefined : profiles.get(ticket.routingProfile);
    const choices = ticket.models
      .flatMap((name) => models.get(name) ?? [])
      .map(({ name, routingProfile }) => ({
        model: name,
        profile: override ?? routingProfile,
        candidates: this.fleet.replicasOf(name).map((replica) => replica.asCandidate()),
      }));

    const [first, ...others] = this.scheduler.rank(choices, ticket.pinnedReplica).map(({ replica }) => replica);
    if (!first) return undefined;
    const retries = others.filter((other) => takesSameRequest(first, other)).slice(0, router.retries);
    return { replicas: [first, ...retries], lease: new Lease(first) };
  }
}

/** A retry replays the same body with the same credential. */
function takesSameRequest({ endpoint: a }: Replica, { endpoint: b }: Replica): boolean {
  return a.servedModel === b.servedModel && a.apiKey === b.apiKey;
}
