import type { Charge, Rejection } from '../admission/dispatcher.js';
import type { Replica } from '../endpoints/replica.js';
import type { Pick } from '../scheduling/scheduler.js';
import type { Ticket } from '../scheduling/ticket.js';
import type { Ending } from '../usage/ending.js';
import type { Journal } from './journal.js';
import type { ToCoordinator } from './messages.js';

/** A picker that decides, as a requester reaches it. It may be the requester's own. */
export interface Coordinator {
  readonly seed: number;
  /** One that can wait may go with the next, up to a tick later. They keep their order. */
  send(message: ToCoordinator, canWait?: boolean): void;
}

export interface Assignment extends Pick {
  readonly kind: 'dispatch';
  readonly cachedTokens: number;
  readonly charge: Charge | undefined;
  /** If the first token is to be reported: what Envoy must say. */
  readonly firstTokenNotice: string | undefined;
}

export type Answer = Assignment | Rejection;

export interface Desk {
  readonly journal: Journal;
  /** The open bookings, by their present numbers. */
  readonly bookings: Map<number, Booking>;
  nextId(): number;
  /** Whether its coordinator has just said so. */
  isRoomy(replica: Replica): boolean;
}

/**
 * One request's place in the queue, and then on a replica. It is the record that counts: the coordinator has only a copy, which
 * the booking can give to another at any time. Whoever holds it must end it; ending twice is harmless.
 */
export class Booking {
  #held: { readonly id: number; readonly by: Coordinator } | undefined;
  #replica: Replica | undefined;
  #prefill: Replica | undefined;
  #wasServed = true;
  #hasEnded = false;

  constructor(
    private readonly desk: Desk,
    readonly ticket: Ticket,
    private readonly askedAtMs: number,
    /** Dropped once it has been called, since it holds the request's body. */
    private onAnswer: ((answer: Answer) => void) | undefined,
  ) {}

  get isWaiting(): boolean {
    return this.onAnswer !== undefined;
  }

  get coordinator(): Coordinator | undefined {
    return this.#held?.by;
  }

  /** Envoy ended up on another replica than the first. */
  retried(replica: Replica, failed: readonly Replica[]): void {
    if (!this.#held) return;
    this.#replica = moveCount(this.#replica, replica);
    const ids = failed.map(({ endpoint }) => endpoint.id);
    this.#held.by.send({ kind: 'retried', id: this.#held.id, replica: replica.endpoint.id, failed: ids });
  }

  prefilled(ending: Ending): void {
    this.#prefill = moveCount(this.#prefill, undefined);
    this.#held?.by.send({ kind: 'prefilled', id: this.#held.id, ending });
  }

  /** The replica gave an error, so it has not cached the prompt. */
  notServed(): void {
    this.#wasServed = false;
    this.#held?.by.send({ kind: 'not-served', id: this.#held.id });
  }

  /** Ends it for a request that has not been sent, so that its prompt, turn and trial are taken back. */
  cancel(): void {
    this.#replica = moveCount(this.#replica, undefined);
    this.end();
  }

  end(): void {
    const replica = this.#replica;
    const canWait = replica !== undefined && !this.#prefill && this.desk.isRoomy(replica);
    if (replica && this.#wasServed) this.desk.journal.add(replica.endpoint, this.ticket);
    this.#replica = moveCount(replica, undefined);
    this.#prefill = moveCount(this.#prefill, undefined);
    [this.#hasEnded, this.onAnswer] = [true, undefined];
    this.takeBack('end', { isSent: replica !== undefined, canWait });
  }

  answered(answer: Answer): void {
    const { onAnswer } = this;
    this.onAnswer = undefined;
    if (answer.kind === 'dispatch') {
      this.#replica = moveCount(this.#replica, answer.replicas[0]);
      this.#prefill = moveCount(this.#prefill, answer.prefill);
    } else {
      this.end();
    }
    onAnswer?.(answer);
  }

  takeBack(kind: 'end' | 'moved', { isSent = !this.isWaiting, canWait = false } = {}): void {
    if (!this.#held) return;
    const { id, by } = this.#held;
    this.#held = undefined;
    this.desk.bookings.delete(id);
    by.send(isSent ? { kind, id } : { kind, id, isUnsent: true }, canWait);
  }

  /** The number is new each time, so that a late answer from an earlier coordinator finds no booking. */
  giveTo(coordinator: Coordinator, nowMs: number): void {
    if (this.#hasEnded) return;
    const [id, { ticket }] = [this.desk.nextId(), this];
    this.#held = { id, by: coordinator };
    this.desk.bookings.set(id, this);
    if (this.#replica) coordinator.send({ kind: 'adopt', id, ticket, replica: this.#replica.endpoint.id });
    else coordinator.send({ kind: 'ask', id, ticket: { waitedMs: nowMs - this.askedAtMs, ...ticket } });
  }
}

/** A replica counts the bookings that are on it. Returns `to`. */
function moveCount(from: Replica | undefined, to: Replica | undefined): Replica | undefined {
  if (from) from.bookings--;
  if (to) to.bookings++;
  return to;
}
