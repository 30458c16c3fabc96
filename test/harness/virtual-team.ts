import type { z } from 'zod';
import { mix } from '../../common/random.js';
import { VirtualClock } from '../../common/virtual-clock.js';
import type { Receiver, Wire } from '../../picker/coordination/line.js';
import { toCoordinator, toRequester, type UnansweredEnd } from '../../picker/coordination/messages.js';
import { Team } from '../../picker/coordination/team.js';
import { VirtualPicker } from './virtual-picker.js';

const ignore = (): void => undefined;

export class Member extends VirtualPicker {
  readonly team: Team;
  isAlive = true;
  onUnanswered: ((end: UnansweredEnd) => void) | undefined;

  constructor(...given: Required<ConstructorParameters<typeof VirtualPicker>>) {
    super(...given);
    const { fleet, dispatcher, clock } = this;
    const onUnanswered = (end: UnansweredEnd): void => this.onUnanswered?.(end);
    this.team = new Team({
      fleet,
      dispatcher,
      clock,
      seed: mix(given[2]),
      onUnanswered,
      onUsed: ignore,
      onUpstreams: ignore,
    });
  }
}

/** One way, between two hosts. */
const latencyMs = 0.5;
const redialMs = 250;

/** Pickers on virtual time, joined by lines that take a moment, carry only JSON, and can be cut. */
export class VirtualTeam {
  readonly clock = new VirtualClock();
  readonly members: Member[] = [];
  readonly #cuts = new Map<Member, Set<Member>>();
  #started = 0;

  constructor(
    private readonly endpoints: readonly object[],
    private readonly router: object = {},
  ) {}

  /** Starts a picker, in place of the one with this index if there is one. It coordinates nothing until it joins. */
  start(index = this.members.length, { isSolitary = false } = {}): Member {
    const member = new Member(this.endpoints, this.router, ++this.#started, this.clock);
    if (this.members[index]) this.members[index].isAlive = false;
    this.members[index] = member;
    for (const other of isSolitary ? [] : this.members) {
      if (other === member) continue;
      this.#dial(member, other);
      this.clock.after(redialMs, () => this.#dial(other, member));
    }
    return member;
  }

  get coordinators(): Member[] {
    return this.members.filter(({ isAlive, team }) => isAlive && team.coordinates('m'));
  }

  /** Neither end is told. A picker that is no longer alive falls silent in the same way. */
  cut(a: Member, b: Member): void {
    this.#cuts.set(a, (this.#cuts.get(a) ?? new Set()).add(b));
  }

  heal(): void {
    this.#cuts.clear();
  }

  #dial(from: Member, to: Member): void {
    if (!from.isAlive || !to.isAlive) return;
    // As in TCP, nothing arrives after a gap.
    let isBroken = false;
    const carry = (deliver: () => void): void => {
      isBroken ||= !from.isAlive || !to.isAlive || !!this.#cuts.get(from)?.has(to) || !!this.#cuts.get(to)?.has(from);
      if (!isBroken) this.clock.after(latencyMs, deliver);
    };
    const wire = <Sent>(schema: z.ZodType<Sent>, end: () => Receiver<Sent>, onClose?: () => void): Wire<Sent> => ({
      send: (message) => carry(() => end().receive([schema.parse(JSON.parse(JSON.stringify(message)))])),
      close() {
        carry(() => end().closed());
        onClose?.();
      },
    });
    const redial = (): void => void this.clock.after(redialMs, () => this.#dial(from, to));
    const callee: ReturnType<Team['accepted']> = to.team.accepted(wire(toRequester, () => caller));
    const caller = from.team.dialled(
      wire(toCoordinator, () => callee, redial),
      () => undefined,
    );
  }
}
