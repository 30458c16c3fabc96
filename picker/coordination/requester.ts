import type { Clock } from '../../common/clock.js';
import { mix } from '../../common/random.js';
import type { Fleet } from '../endpoints/fleet.js';
import type { Replica } from '../endpoints/replica.js';
import { fits } from '../scheduling/eligibility.js';
import type { Ticket } from '../scheduling/ticket.js';
import type { Outcome } from '../usage/outcome.js';
import { type Answer, Booking, type Coordinator, type Desk } from './booking.js';
import { type Entry, Journal } from './journal.js';
import type { Said } from './messages.js';

/** A journal goes to a new coordinator in parts, so that tickets get in between. */
const replay = { entries: 128, everyMs: 10 };

/** A picker may wait a second for Envoy before it adopts a snapshot that another has in force already. */
const snapshotSkewMs = 1500;

/** How long a coordinator is believed when it says that a replica has room to spare. */
const roomyMs = 250;

/** The requester's side: it sends each ticket to its model's coordinator, and moves them all when that changes. */
export class Requester {
  readonly #desk: Desk;
  /** Dispatches to replicas that this picker does not have. */
  readonly #premature = new Set<Said<'dispatch'>>();
  readonly #roomyUntilMs = new Map<Replica, number>();
  #candidates: readonly Coordinator[];
  /** As of the last `rebalance`, by model. */
  #coordinators = new Map<string, Coordinator>();

  constructor(
    private readonly fleet: Fleet,
    private readonly clock: Clock,
    /** The last resort. */
    private readonly own: Coordinator,
  ) {
    let lastId = 0;
    this.#desk = {
      journal: new Journal(),
      bookings: new Map(),
      nextId: () => ++lastId,
      isRoomy: (replica) => clock.nowMs() < (this.#roomyUntilMs.get(replica) ?? -Infinity),
    };
    this.#candidates = [own];
  }

  /** Names this picker to the others. */
  get seed(): number {
    return this.own.seed;
  }

  /** Calls back exactly once, at once or later, unless the booking is ended first. */
  book(ticket: Ticket, onAnswer: (answer: Answer) => void): Booking {
    const nowMs = this.clock.nowMs();
    const booking = new Booking(this.#desk, ticket, nowMs, onAnswer);
    booking.giveTo(this.coordinatorOf(ticket.models[0]), nowMs);
    return booking;
  }

  receive(message: Said<'dispatch' | 'rejection'>): void {
    const booking = this.#desk.bookings.get(message.id);
    if (!booking?.isWaiting) return;
    const answer = this.#read(message, booking.ticket);
    const isDeadEnd = answer.kind === 'rejection' && answer.reason === 'no_endpoint';
    if (booking.coordinator === this.own) {
      booking.answered(answer);
    } else if (!isDeadEnd) {
      // Only the coordinator hears of successes, so a breaker here would stay open for ever.
      if (answer.kind === 'dispatch') answer.replicas[0].health.succeeded();
      if (answer.kind === 'dispatch' && message.kind === 'dispatch')
        this.#roomyUntilMs.set(answer.replicas[0], this.clock.nowMs() + (message.isRoomy ? roomyMs : 0));
      booking.answered(answer);
    } else if (message.kind === 'dispatch') {
      this.#awaitSnapshot(message);
    } else {
      // The coordinator may lack the model, or be cut off from the engines.
      this.#decideAlone(message.id);
    }
  }

  /** Takes an assignment's `firstTokenNotice`, which may be another picker's. */
  firstToken(notice: string): void {
    const [key = '', requestId = ''] = notice.split(' ');
    this.#rank(Number(key)).send({ kind: 'first-token', requestId });
  }

  /** The request may have been another picker's. */
  report({ model, replica, ending, keyId, charge, usage }: Pick<Outcome, Reported>): void {
    if (!replica && !charge) return;
    this.coordinatorOf(model).send({
      kind: 'outcome',
      replica: replica && { id: replica.id, address: replica.address, url: replica.url },
      ending,
      keyId,
      charge,
      usedTokens: (usage?.promptTokens ?? 0) + (usage?.completionTokens ?? 0),
    });
  }

  coordinatorOf(model: string | undefined): Coordinator {
    return this.#rank(this.#keyOf(model));
  }

  /** Call when the pickers that can coordinate have changed, and after a new snapshot. */
  rebalance(candidates = this.#candidates): void {
    this.#candidates = candidates;
    this.#roomyUntilMs.clear();
    const before = this.#coordinators;
    this.#coordinators = new Map([...this.fleet.snapshot.models.keys()].map((one) => [one, this.coordinatorOf(one)]));
    for (const [model, to] of this.#coordinators) {
      const from = before.get(model) ?? to;
      if (from !== to) for (const coordinator of [from, to]) coordinator.send({ kind: 'handover', model });
    }

    const wanted = ({ ticket }: Booking): Coordinator => this.coordinatorOf(ticket.models[0]);
    const moving = [...this.#desk.bookings.values()].filter((booking) => booking.coordinator !== wanted(booking));
    const [waiting, running] = [moving.filter(({ isWaiting }) => isWaiting), moving.filter((one) => !one.isWaiting)];
    const nowMs = this.clock.nowMs();
    // In this order, neither coordinator sees room that is not there.
    for (const booking of [...waiting, ...running]) booking.takeBack('moved');
    for (const booking of [...running, ...waiting]) booking.giveTo(wanted(booking), nowMs);

    const hasMoved = ({ model }: Entry): boolean => this.#coordinators.get(model) !== before.get(model);
    this.#replay(this.#desk.journal.oldestFirst.filter(hasMoved));
    for (const message of [...this.#premature]) this.receive(message);
  }

  /** The lease is kept meanwhile. Given back, it would go to the next in the queue, and so on until that was empty. */
  #awaitSnapshot(message: Said<'dispatch'>): void {
    if (this.#premature.has(message)) return;
    this.#premature.add(message);
    this.clock.after(snapshotSkewMs, () => {
      this.#premature.delete(message);
      this.#decideAlone(message.id);
    });
  }

  #decideAlone(id: number): void {
    const booking = this.#desk.bookings.get(id);
    if (!booking?.isWaiting) return;
    booking.takeBack('end');
    booking.giveTo(this.own, this.clock.nowMs());
  }

  #replay(entries: Entry[]): void {
    for (const { model, ...entry } of entries.splice(0, replay.entries))
      this.coordinatorOf(model).send({ kind: 'cached', ...entry });
    if (entries.length > 0) this.clock.after(replay.everyMs, () => this.#replay(entries));
  }

  /** This picker's own snapshot has the last word on where a request may go. */
  #read(message: Said<'dispatch' | 'rejection'>, ticket: Ticket): Answer {
    if (message.kind === 'rejection') return message;
    const { replicas: ids, cacheDecision, cachedTokens, charge, wantsFirstToken } = message;
    const find = (id: string): Replica | undefined => {
      const replica = this.fleet.replica(id);
      return replica?.address !== undefined && ticket.models.includes(replica.endpoint.model) && fits(replica, ticket)
        ? replica
        : undefined;
    };
    const [first, ...others] = ids.map(find);
    const prefill = message.prefill === undefined ? undefined : find(message.prefill);
    if (!first || (message.prefill !== undefined && !prefill)) return { kind: 'rejection', reason: 'no_endpoint' };
    return {
      kind: 'dispatch',
      replicas: [first, ...others.filter((replica) => replica !== undefined)],
      prefill,
      cacheDecision,
      cachedTokens,
      charge,
      firstTokenNotice: wantsFirstToken ? `${this.#keyOf(ticket.models[0])} ${ticket.requestId}` : undefined,
    };
  }

  #keyOf(model = ''): number {
    return this.fleet.snapshot.models.get(model)?.coordinationKey ?? 0;
  }

  /** Rendezvous hashing: all pickers name the same one, and when one comes or goes, only its own models move. */
  #rank(key: number): Coordinator {
    let [best, bestRank] = [this.own, -Infinity];
    for (const candidate of this.#candidates) {
      const rank = mix(key ^ candidate.seed);
      if (rank > bestRank) [best, bestRank] = [candidate, rank];
    }
    return best;
  }
}

type Reported = 'model' | 'replica' | 'ending' | 'keyId' | 'charge' | 'usage';
