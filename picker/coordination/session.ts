import type { Charge, Decision, Dispatcher } from '../admission/dispatcher.js';
import type { Lease } from '../admission/lease.js';
import type { Fleet } from '../endpoints/fleet.js';
import type { Said, ToCoordinator, ToRequester } from './messages.js';

/** The coordinator's side: one requester's tickets and leases in this picker's dispatcher. */
export class Session {
  readonly #waiting = new Map<number, () => void>();
  readonly #leases = new Map<number, Lease>();
  readonly #charges = new WeakMap<Lease, Charge>();

  constructor(
    private readonly fleet: Fleet,
    private readonly dispatcher: Dispatcher,
    private readonly reply: (message: ToRequester) => void,
  ) {}

  /** It takes any ticket, whichever picker it thinks should coordinate that model. */
  receive(message: Exclude<ToCoordinator, Said<'unanswered' | 'used'>>): void {
    const { fleet, dispatcher } = this;
    switch (message.kind) {
      case 'handover':
        dispatcher.beginHandover(message.model);
        break;
      case 'ask':
        this.#ask(message);
        break;
      case 'adopt': {
        const replica = fleet.replica(message.replica);
        if (replica) this.#leases.set(message.id, dispatcher.adopt(message.ticket, replica));
        break;
      }
      case 'retried':
        this.#followRetries(message);
        break;
      case 'prefilled':
        this.#leases.get(message.id)?.prefilledElsewhere(message.ending);
        break;
      case 'not-served':
        this.#leases.get(message.id)?.notServed();
        break;
      case 'end':
      case 'moved':
        this.#letGo(message);
        break;
      case 'cached': {
        const replica = fleet.replica(message.replica);
        if (replica) dispatcher.remember(replica, message);
        break;
      }
      case 'first-token':
        dispatcher.firstToken(message.requestId);
        break;
      case 'outcome': {
        const replica = message.replica && fleet.replica(message.replica.id);
        if (message.replica && replica?.isAt(message.replica)) replica.ended(message.ending, message.keyId);
        if (message.charge) dispatcher.settle(message.charge, message.usedTokens);
        break;
      }
      case 'hello':
      case 'beat':
        break;
    }
  }

  /** The requester has gone, though its streams have not. Its tickets go first, or the leases' room could go to them. */
  close(): void {
    for (const id of [...this.#waiting.keys(), ...this.#leases.keys()]) this.#take(id)?.disown();
  }

  #ask({ id, ticket }: Said<'ask'>): void {
    const withdraw = this.dispatcher.decide(ticket, (decision) => {
      this.#waiting.delete(id);
      if (decision.kind === 'dispatch') {
        this.#leases.set(id, decision.lease);
        if (decision.charge) this.#charges.set(decision.lease, decision.charge);
      }
      this.reply(answerOf(id, decision, this.dispatcher));
    });
    if (withdraw) this.#waiting.set(id, withdraw);
  }

  #followRetries({ id, replica, failed }: Said<'retried'>): void {
    for (const other of failed) this.fleet.replica(other)?.ended('engine_broke');
    const serving = this.fleet.replica(replica);
    if (serving) this.#leases.get(id)?.moveTo(serving);
  }

  #letGo({ kind, id, isUnsent }: Said<'end' | 'moved'>): void {
    const lease = this.#take(id);
    if (!lease) return;
    if (isUnsent) {
      // No outcome will come to settle its turn.
      const charge = this.#charges.get(lease);
      if (charge) this.dispatcher.settle(charge, lease.prefilledTokens);
      lease.cancel();
    } else if (kind === 'end') {
      lease.release();
    } else {
      lease.disown();
    }
  }

  /** Withdraws the booking's ticket, or returns its lease. */
  #take(id: number): Lease | undefined {
    const lease = this.#leases.get(id);
    this.#waiting.get(id)?.();
    this.#waiting.delete(id);
    this.#leases.delete(id);
    return lease;
  }
}

function answerOf(id: number, decision: Decision, dispatcher: Dispatcher): ToRequester {
  if (decision.kind === 'rejection') return { ...decision, id };
  const { replicas, prefill, cacheDecision, charge, lease } = decision;
  return {
    kind: 'dispatch',
    id,
    replicas: replicas.map(({ endpoint }) => endpoint.id),
    prefill: prefill?.endpoint.id,
    cacheDecision,
    cachedTokens: lease.cachedTokens,
    wantsFirstToken: lease.wantsFirstToken,
    isRoomy: dispatcher.isRoomy(replicas[0]),
    charge,
  };
}
