import type { Clock } from '../../common/clock.js';
import type { Random } from '../../common/random.js';
import type { Fleet } from '../endpoints/fleet.js';
import type { Replica } from '../endpoints/replica.js';
import { contextFor, type Eligible, findEligible } from '../scheduling/eligibility.js';
import { type Pick, Scheduler } from '../scheduling/scheduler.js';
import type { Prompt, Ticket } from '../scheduling/ticket.js';
import { Demand, type Peak } from './demand.js';
import { withRoom } from './headroom.js';
import { Lately } from './lately.js';
import { Lease } from './lease.js';
import { type Band, bandOf } from './policy.js';
import { type Eviction, type Lane, type Waiter, WaitingRoom } from './waiting-room.js';

interface Dispatch extends Pick {
  readonly kind: 'dispatch';
  /** On the first replica. The caller owns it, and must release it. */
  readonly lease: Lease;
  /** If it had to wait: what its turn cost its tenant, to be passed to `settle`. */
  readonly charge?: Charge;
}

export interface Charge {
  readonly lane: string;
  readonly tenant: string;
  readonly tokens: number;
}

export interface Rejection {
  readonly kind: 'rejection';
  readonly reason: Eviction | 'no_endpoint';
}

export type Decision = Dispatch | Rejection;

type OnDecision = (decision: Decision) => void;

/** Slots are kept free for minutes after a peak, so one request for a large batch must not make one. */
const maxDemandSlots = 4;

/** Pickers notice that a coordinator has gone, or come, within 400 ms of each other, unless they are short of CPU. */
export const handoverMs = 750;

type ModelPeak = Peak & { readonly model: string };

interface Room {
  readonly eligible: Eligible;
  readonly admitting: readonly Replica[];
}

interface ModelState {
  readonly scheduler: Scheduler;
  readonly demand: Demand;
  /** One for each picker that has just announced one. */
  handovers: number;
  isPaused: boolean;
}

/**
 * Decides when each request goes and where. Admitting, picking and leasing are one synchronous step, so each decision sees all
 * those before it. Nothing polls: waiting requests are looked at again only when something makes room.
 */
export class Dispatcher {
  readonly askedFor: Lately;
  readonly woken: Lately;
  readonly #models = new Map<string, ModelState>();
  readonly #room: WaitingRoom<OnDecision>;
  readonly #awaitingFirstToken = new Map<string, Lease>();
  /** Models that may have room. A decision's callback can add to it, so it is worked off in a loop and not by recursion. */
  readonly #toRevisit = new Set<string>();
  #isRevisiting = false;

  constructor(
    private readonly fleet: Fleet,
    private readonly clock: Clock,
    private readonly random: Random,
  ) {
    [this.askedFor, this.woken] = [new Lately(clock), new Lately(clock)];
    this.#room = new WaitingRoom(clock, ({ guest }, reason) => guest({ kind: 'rejection', reason }));
  }

  /**
   * Calls back exactly once, at once or later, unless the request is withdrawn first. If it has to wait, this returns the
   * way to withdraw it.
   */
  decide(ticket: Ticket, onDecision: OnDecision): (() => void) | undefined {
    const band = bandOf(this.fleet.snapshot.admission, ticket.band);
    this.askedFor.add(ticket.models[0] ?? '');
    // Time alone can make room, as when a cooldown ends, and those who wait have the first claim on it.
    for (const model of ticket.models) this.#revisit(model);

    const isBehindOthers = this.#room.lanes.size > 0 && this.#room.has(band, ticket, this.#needOf(ticket));
    const decision = isBehindOthers ? undefined : this.#attempt(ticket, band, false);
    if (decision) {
      onDecision(decision);
      return undefined;
    }
    const arrival = { ticket, band, guest: onDecision, need: this.#needOf(ticket) };
    return this.#room.enter(arrival, this.fleet.snapshot.admission);
  }

  /** The model's leases are on their way to or from another dispatcher, so for a moment they say too little of its load. */
  beginHandover(model: string): void {
    if (!this.fleet.snapshot.models.has(model)) return;
    const state = this.#stateOf(model);
    state.handovers++;
    this.clock.after(handoverMs, () => {
      state.handovers--;
      this.#revisit(model);
    });
  }

  /** Makes the model's requests wait, as if it were full. Returns the way to resume. */
  pause(model: string): () => void {
    if (!this.fleet.snapshot.models.has(model)) return () => undefined;
    const state = this.#stateOf(model);
    state.isPaused = true;
    return () => {
      state.isPaused = false;
      this.#revisit(model);
    };
  }

  /** Leases a request that another dispatcher has sent to this replica. */
  adopt(ticket: Ticket, replica: Replica): Lease {
    return this.#lease(ticket, bandOf(this.fleet.snapshot.admission, ticket.band), replica, { isAdopted: true });
  }

  /** Notes a prompt that another dispatcher has sent to this replica. */
  remember(replica: Replica, prompt: Prompt): void {
    this.#stateOf(replica.endpoint.model).scheduler.remember(replica, prompt);
  }

  get peaks(): ModelPeak[] {
    const nowMs = this.clock.nowMs();
    return [...this.#models].flatMap(([model, { demand }]) =>
      demand.peaksAt(nowMs).map((peak) => ({ ...peak, model })),
    );
  }

  /** Takes another dispatcher's `peaks`. */
  learn(peaks: readonly ModelPeak[]): void {
    for (const peak of peaks)
      if (this.fleet.snapshot.models.has(peak.model)) this.#stateOf(peak.model).demand.learn(peak, this.clock.nowMs());
  }

  firstToken(requestId: string): void {
    const lease = this.#awaitingFirstToken.get(requestId);
    this.#awaitingFirstToken.delete(requestId);
    lease?.firstToken();
  }

  settle({ lane, tenant, tokens }: Charge, usedTokens: number): void {
    this.#room.lanes.get(lane)?.queue.refund(tenant, tokens - usedTokens);
  }

  /** Whether no request waits, and the replica is under half full. */
  isRoomy({ load }: Replica): boolean {
    return this.#room.lanes.size === 0 && load.requests < load.freeSlots && (load.kvUsage ?? 0) < 0.5;
  }

  /** Call after a scrape. */
  replicaChanged(replica: Replica): void {
    const { model } = replica.endpoint;
    if (replica.health.isRefusing) this.#models.get(model)?.scheduler.index.forget((holder) => holder === replica);
    this.#revisit(model);
  }

  /** Call after a new snapshot. */
  fleetChanged(): void {
    const { models, router } = this.fleet.snapshot;
    for (const [name, { scheduler }] of this.#models) {
      const current = new Set(router.prefix.approx_tree.enabled ? this.fleet.replicasOf(name) : []);
      scheduler.index.forget((holder) => !current.has(holder));
      if (!models.has(name)) this.#models.delete(name);
    }
    for (const { model } of [...this.#room.lanes.values()]) this.#revisit(model);
  }

  /** For metrics. */
  get usage(): { lanes: Iterable<Lane<unknown>>; queuedBytes: number; indexBytes: number } {
    const indexBytes = [...this.#models.values()].reduce((sum, { scheduler }) => sum + scheduler.index.bytes, 0);
    return { lanes: this.#room.lanes.values(), queuedBytes: this.#room.bytes, indexBytes };
  }

  /** The replicas that could serve the request, and those of them that have room for it. Undefined if none could. */
  #findRoom(ticket: Ticket, band: Band, isStarving: boolean): Room | undefined {
    const nowMs = this.clock.nowMs();
    const policy = this.fleet.snapshot.admission;
    const eligible = findEligible(this.fleet, ticket, nowMs);
    if (!eligible) return undefined;

    const { scheduler, demand, handovers, isPaused } = this.#stateOf(eligible.model.name);
    const applicant = {
      priority: band.priority,
      ceiling: isStarving ? Math.max(1, band.ceiling) : band.ceiling,
      isBackground: !isStarving && band.priority < policy.defaultBand.priority,
      above: isStarving ? undefined : demand.above(band.priority, nowMs),
      streamed: ticket.streamed,
      areLeasesMissing: handovers > 0,
      isPaused,
      uncachedTokensOn: (replica: Replica) => ticket.promptTokens - scheduler.cachedTokens(replica, ticket),
    };
    const admitting = withRoom(eligible.replicas, applicant, policy);
    const { model, overflow } = eligible;
    if (admitting.length > 0 || !overflow?.length) return { eligible, admitting };
    return { eligible: { model, replicas: overflow }, admitting: withRoom(overflow, applicant, policy) };
  }

  /** Returns undefined if the request must wait. */
  #attempt(ticket: Ticket, band: Band, isStarving: boolean): Decision | undefined {
    const room = this.#findRoom(ticket, band, isStarving);
    if (!room) return this.#wakes(ticket, band) ? undefined : { kind: 'rejection', reason: 'no_endpoint' };
    const { scheduler } = this.#stateOf(room.eligible.model.name);
    const pick = room.admitting.length > 0 ? scheduler.pick(ticket, room.eligible, room.admitting) : undefined;
    if (!pick) return undefined;
    const prefill = pick.prefill && this.#lease(ticket, band, pick.prefill, { isAdopted: false });
    return {
      kind: 'dispatch',
      ...pick,
      lease: this.#lease(ticket, band, pick.replicas[0], { isAdopted: false, prefill }),
    };
  }

  /** Wakes a model that could serve the request, and says whether that is worth waiting for. */
  #wakes({ models, pinnedReplica, waitedMs = 0 }: Ticket, { ttlMs }: Band): boolean {
    const sleeper = pinnedReplica === undefined ? this.fleet.sleeperAmong(models) : undefined;
    if (sleeper) this.woken.add(sleeper.model);
    return sleeper !== undefined && (sleeper.isGuess || sleeper.readyInMs < ttlMs - waitedMs);
  }

  #lease(ticket: Ticket, { priority }: Band, replica: Replica, how: { isAdopted: boolean; prefill?: Lease }): Lease {
    const { model } = replica.endpoint;
    const { scheduler, demand } = this.#stateOf(model);
    const slots = replica.endpoint.role === 'prefill' ? 0 : Math.min(ticket.sequences, maxDemandSlots);
    demand.change(priority, slots, this.clock.nowMs());
    const lease = new Lease(replica, ticket, {
      clock: this.clock,
      scheduler,
      priority,
      ...how,
      onRoom: () => this.#revisit(model),
      onReleased: () => {
        demand.change(priority, -slots, this.clock.nowMs());
        this.#awaitingFirstToken.delete(ticket.requestId);
      },
    });
    if (lease.wantsFirstToken) this.#awaitingFirstToken.set(ticket.requestId, lease);
    return lease;
  }

  #revisit(model: string): void {
    if (this.#room.lanes.size === 0) return;
    this.#toRevisit.add(model);
    if (this.#isRevisiting) return;
    this.#isRevisiting = true;
    try {
      for (const next of this.#toRevisit) {
        this.#toRevisit.delete(next);
        while (this.#serveOne(next));
      }
    } finally {
      this.#isRevisiting = false;
    }
  }

  /** A starving band goes first, then the highest. A band with a request running is not starving, so it gains one slot at most. */
  #serveOne(model: string): boolean {
    const starvingSinceMs = this.clock.nowMs() - this.fleet.snapshot.admission.starvationMs;
    const { demand } = this.#stateOf(model);
    const isStarving = ({ movedAtMs, band }: Lane<OnDecision>): boolean =>
      movedAtMs <= starvingSinceMs && !demand.isRunning(band.priority);
    const rank = (lane: Lane<OnDecision>): number => (isStarving(lane) ? Number.MAX_SAFE_INTEGER : lane.band.priority);
    return [...this.#room.lanes.values()]
      .filter(({ servedBy }) => servedBy.has(model))
      .sort((a, b) => rank(b) - rank(a) || a.movedAtMs - b.movedAtMs)
      .some((lane) => this.#serveFrom(lane, isStarving(lane)));
  }

  #serveFrom({ key, queue }: Lane<OnDecision>, isStarving: boolean): boolean {
    // Turns are earned only against those who could take the same slot, so needs without room are left out first.
    const { samples } = queue;
    const hasRoom = ({ ticket, band }: Waiter<OnDecision>): boolean =>
      this.#findRoom(ticket, band, isStarving)?.admitting.length !== 0;
    const needs = new Set((samples.length > 1 ? samples.filter(hasRoom) : samples).map(({ need }) => need));

    for (let waiter; needs.size > 0 && (waiter = queue.next(needs)); needs.delete(waiter.need)) {
      const decision = this.#attempt(waiter.ticket, waiter.band, isStarving);
      if (!decision) continue;
      waiter.leave(true);
      const charge = { lane: key, tenant: waiter.tenant, tokens: waiter.costTokens };
      waiter.guest(decision.kind === 'dispatch' ? { charge, ...decision } : decision);
      return true;
    }
    return false;
  }

  #needOf(ticket: Ticket): string {
    const models = ticket.models.flatMap((name) => this.fleet.snapshot.models.get(name) ?? []);
    const contexts = models.map((model) => `${model.name} ${contextFor(ticket, model)}`);
    const roles = models.map(
      ({ disaggregation: rule }) => rule && ticket.isDivisible && ticket.promptTokens >= rule.minPromptTokens,
    );
    return [ticket.pinnedReplica, ticket.subset, ticket.adapter, ...roles, ...contexts].join(' ');
  }

  #stateOf(model: string): ModelState {
    const state = this.#models.get(model) ?? {
      scheduler: new Scheduler(this.fleet, this.random),
      demand: new Demand(),
      handovers: 0,
      isPaused: false,
    };
    this.#models.set(model, state);
    return state;
  }
}
