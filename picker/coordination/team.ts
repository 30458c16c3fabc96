import { isDeepStrictEqual } from 'node:util';
import { msUntilTurn } from '../../common/chores.js';
import type { Clock } from '../../common/clock.js';
import type { Used } from '../access/counters/counters.js';
import type { Dispatcher } from '../admission/dispatcher.js';
import type { Fleet } from '../endpoints/fleet.js';
import type { Upstreams } from '../endpoints/upstreams.js';
import { Arrivals } from './arrivals.js';
import type { Coordinator } from './booking.js';
import { Line, type Receiver, type Wire } from './line.js';
import type { Said, Setup, ToCoordinator, ToRequester, UnansweredEnd } from './messages.js';
import { Requester } from './requester.js';
import { Session } from './session.js';

interface Parts {
  readonly fleet: Fleet;
  readonly dispatcher: Dispatcher;
  readonly clock: Clock;
  /** Names this picker, and ranks it for each model. */
  readonly seed: number;
  readonly onUnanswered: (end: UnansweredEnd) => void;
  readonly onUsed: (requestId: string, used: Used) => void;
  /** Told those of all the peers that it reaches, whenever they may have changed. */
  readonly onUpstreams: (ofPeers: readonly Upstreams[]) => void;
}

/** What became of a dial. */
export type Contact = 'self' | 'available' | 'unavailable';

const shareDemandMs = 2000;

/**
 * This picker among the others. Each dials all the rest, and is a requester on the lines that it has dialled and a coordinator
 * on those that it has accepted. There is no vote: pickers that reach the same peers choose the same coordinators. While they
 * do not, each coordinator sees the other's requests in the engines' metrics.
 */
export class Team {
  readonly requester: Requester;
  readonly #own: Coordinator;
  /** What each that it reaches has last said of itself. */
  readonly #peers = new Map<Coordinator, Said<'status'>>();
  /** With their seeds. */
  readonly #callers = new Map<Line<ToRequester, ToCoordinator>, number>();
  readonly #arrivals: Arrivals;
  #status: Said<'status'>;

  constructor(private readonly parts: Parts) {
    const { fleet, dispatcher, clock, seed } = parts;
    const session = new Session(fleet, dispatcher, (message) => this.#hear(message));
    this.#arrivals = new Arrivals(dispatcher, clock);
    this.#own = { seed, send: (message) => this.#serve(session, message, seed) };
    this.requester = new Requester(fleet, clock, this.#own);
    this.#status = { kind: 'status', seed, isAvailable: false, isInStep: false };
    this.#shareDemand();
  }

  /** Those that can coordinate. */
  get peerCount(): number {
    return this.#statuses.filter(({ isAvailable }) => isAvailable).length;
  }

  /** The peers that serve and are in step with control, as a share of all pickers. */
  get shareInStep(): number {
    const statuses = this.#statuses;
    return statuses.filter(({ isAvailable, isInStep }) => isAvailable && isInStep).length / (statuses.length + 1);
  }

  /** Whether a peer serves, or would if this picker went. It may stand aside, or have started too lately to have been dialled. */
  get hasSuccessor(): boolean {
    const seeds = new Set([...this.#callers.values(), ...this.#statuses.map(({ seed }) => seed)]);
    return seeds.size > this.#statuses.filter(({ isStopping }) => isStopping).length;
  }

  /** No line is open, even to a peer that stands aside. */
  get isAlone(): boolean {
    return this.#peers.size === 0 && this.#callers.size === 0;
  }

  /** Of the peers that have given theirs, by seed. */
  get setups(): ReadonlyMap<number, Setup> {
    return new Map(this.#statuses.flatMap(({ seed, setup }) => (setup ? [[seed, setup]] : [])));
  }

  coordinates(model: string): boolean {
    return this.requester.coordinatorOf(model) === this.#own;
  }

  /** Offers to coordinate. */
  join(): void {
    this.#announce({ isAvailable: true });
  }

  /** Hands its models over. It goes on as a requester. */
  leave(): void {
    this.#announce({ isAvailable: false });
  }

  /** Leaves for good. */
  stop(): void {
    this.#announce({ isAvailable: false, isStopping: true });
  }

  setInStep(isInStep: boolean): void {
    if (isInStep !== this.#status.isInStep) this.#announce({ isInStep });
  }

  describe(setup: Setup): void {
    if (!isDeepStrictEqual(setup, this.#status.setup)) this.#announce({ setup });
  }

  setUpstreams(upstreams: Upstreams): void {
    if (!isDeepStrictEqual(upstreams, this.#status.upstreams)) this.#announce({ upstreams });
  }

  /** Tells the picker with this seed, if it is another and can be reached. It may be leaving. */
  tellUnanswered(seed: number, end: UnansweredEnd): void {
    this.#peerWith(seed)?.send({ kind: 'unanswered', end });
  }

  /** In the same way, but in no hurry. */
  tellUsed(seed: number, requestId: string, { tokens, costMicros }: Used): void {
    this.#peerWith(seed)?.send({ kind: 'used', requestId, tokens, costMicros: `${costMicros}` }, true);
  }

  /** Call after a new snapshot. */
  fleetChanged(): void {
    this.parts.dispatcher.fleetChanged();
    this.requester.rebalance();
  }

  dialled(wire: Wire<ToCoordinator>, onContact: (contact: Contact) => void): Receiver<ToRequester> {
    let peer: Coordinator | undefined;
    const line: Line<ToCoordinator, ToRequester> = new Line('requester', wire, this.parts.clock, {
      onMessage: (message) => {
        if (message.kind !== 'status') {
          this.#hear(message);
        } else if (message.seed === this.parts.seed) {
          onContact('self');
          line.closed();
        } else {
          peer ??= {
            seed: message.seed,
            send: (sent, canWait) => (canWait ? line.sendWithNext(sent) : line.send(sent)),
          };
          this.#peers.set(peer, message);
          this.#peersChanged();
          onContact(message.isAvailable ? 'available' : 'unavailable');
        }
      },
      onClosed: () => {
        // So one brisk beat watches both of a pair's lines.
        if (line.hasFallenSilent) for (const [caller, seed] of this.#callers) if (seed === peer?.seed) caller.closed();
        if (peer && this.#peers.delete(peer)) this.#peersChanged();
      },
    });
    line.send({ kind: 'hello', seed: this.parts.seed });
    return line;
  }

  accepted(wire: Wire<ToRequester>): Receiver<ToCoordinator> {
    const { fleet, dispatcher, clock, seed } = this.parts;
    const session = new Session(fleet, dispatcher, (message) => line.send(message));
    const line: Line<ToRequester, ToCoordinator> = new Line('coordinator', wire, clock, {
      onMessage: (message) => {
        if (message.kind !== 'hello') {
          this.#serve(session, message, this.#callers.get(line));
          return;
        }
        line.send(this.#status);
        if (message.seed === seed) return;
        line.send({ kind: 'demand', peaks: dispatcher.peaks });
        this.#callers.set(line, message.seed);
        this.#rebalance();
      },
      onClosed: () => {
        session.close();
        const caller = this.#callers.get(line);
        if (caller === undefined) return;
        this.#callers.delete(line);
        this.#arrivals.lost(caller);
        this.#rebalance();
      },
    });
    return line;
  }

  #serve(session: Session, message: ToCoordinator, sender: number | undefined): void {
    if (message.kind === 'handover' && sender !== undefined) {
      const [{ model }, { seed }] = [message, this.parts];
      // One picker that returns to a standing coordinator must not hold up the rest.
      if (sender === seed || !this.coordinates(model)) this.#arrivals.begin(model, [seed, ...this.#callers.values()]);
      this.#arrivals.heard(model, sender);
    }
    if (message.kind === 'unanswered') this.parts.onUnanswered(message.end);
    else if (message.kind === 'used')
      this.parts.onUsed(message.requestId, { tokens: message.tokens, costMicros: BigInt(message.costMicros) });
    else session.receive(message);
  }

  #hear(message: ToRequester): void {
    if (message.kind === 'demand') this.parts.dispatcher.learn(message.peaks);
    else if (message.kind === 'dispatch' || message.kind === 'rejection') this.requester.receive(message);
  }

  #peerWith(seed: number): Coordinator | undefined {
    return [...this.#peers.keys()].find((peer) => peer.seed === seed);
  }

  /** One for each peer, though it may be reached at several addresses. */
  get #statuses(): Said<'status'>[] {
    return [...new Map([...this.#peers.values()].map((status) => [status.seed, status])).values()];
  }

  #announce(change: Partial<Omit<Said<'status'>, 'kind' | 'seed'>>): void {
    this.#status = { ...this.#status, ...change };
    for (const line of this.#callers.keys()) line.send(this.#status);
    this.#rebalance();
  }

  #peersChanged(): void {
    this.parts.onUpstreams(this.#statuses.map(({ upstreams = {} }) => upstreams));
    this.#rebalance();
  }

  /** Until another picker has called this one, none counts it, and so it must not count itself. */
  #rebalance(): void {
    const isCounted = this.#status.isAvailable && this.#callers.size > 0;
    const available = [...this.#peers].flatMap(([peer, { isAvailable }]) => (isAvailable ? peer : []));
    this.requester.rebalance([...available, ...(isCounted ? [this.#own] : [])]);
  }

  /** A successor must keep slots free for the higher bands from its first moment. */
  #shareDemand(): void {
    const { dispatcher, clock } = this.parts;
    const peaks = this.#callers.size > 0 ? dispatcher.peaks.filter(({ model }) => this.coordinates(model)) : [];
    if (peaks.length > 0) for (const line of this.#callers.keys()) line.send({ kind: 'demand', peaks });
    clock.after(msUntilTurn(shareDemandMs, clock.nowMs()), () => this.#shareDemand());
  }
}
