import type { Clock } from '../../common/clock.js';
import type { Ticket } from '../scheduling/ticket.js';
import { FairQueue } from './fair-queue.js';
import type { AdmissionPolicy, Band } from './policy.js';
import { type Occupant, QueueSpace } from './queue-space.js';

/** Why a request leaves the queue unserved, other than by its client's choice. */
export type Eviction = 'full' | 'displaced' | 'ttl';

/** The requests of one band for one model. */
export interface Lane<Guest> {
  readonly key: string;
  readonly band: Band;
  readonly model: string;
  /** That model, and the fallbacks that its requests may use. */
  readonly servedBy: Set<string>;
  readonly queue: FairQueue<Waiter<Guest>>;
  /** When it opened, or last had a request served. */
  movedAtMs: number;
}

export interface Waiter<Guest> extends Occupant {
  readonly ticket: Ticket;
  readonly guest: Guest;
  readonly need: string;
  readonly costTokens: number;
  /** Takes it out, if it is still in. */
  leave(wasServed: boolean): void;
}

/** A cap says little of a reply's length, so the first charge for one is modest. Settlement corrects it. */
const outputTokens = { withoutCap: 256, atMost: 2048 };

/** Holds the requests that wait: in fair order, within the limits, and no longer than their band allows. */
export class WaitingRoom<Guest> {
  readonly lanes = new Map<string, Lane<Guest>>();
  readonly #space = new QueueSpace<Waiter<Guest>>();

  constructor(
    private readonly clock: Clock,
    private readonly onEvicted: (waiter: Waiter<Guest>, reason: Eviction) => void,
  ) {}

  get bytes(): number {
    return this.#space.bytes;
  }

  /** Whether a request like this one waits already. */
  has(band: Band, ticket: Ticket, need: string): boolean {
    return this.lanes.get(laneKey(band, ticket))?.queue.has(need) ?? false;
  }

  /** Returns the way to leave, unless there was no space and the request has been evicted at once. */
  enter(
    arrival: { ticket: Ticket; guest: Guest; band: Band; need: string },
    { limits }: AdmissionPolicy,
  ): (() => void) | undefined {
    const { ticket, guest, band, need } = arrival;
    let exit: ((wasServed: boolean) => void) | undefined;
    const waiter: Waiter<Guest> = {
      ticket,
      guest,
      band,
      tenant: ticket.tenant,
      bytes: ticket.bodyBytes,
      arrivedAtMs: this.clock.nowMs() - (ticket.waitedMs ?? 0),
      need,
      costTokens: firstCharge(ticket),
      leave: (wasServed) => {
        exit?.(wasServed);
        exit = undefined;
      },
    };

    for (let other; (other = this.#space.inTheWayOf(waiter, limits));) {
      other.leave(false);
      this.onEvicted(other, other === waiter ? 'full' : 'displaced');
      if (other === waiter) return undefined;
    }
    exit = this.#seat(waiter);
    return () => waiter.leave(false);
  }

  #seat(waiter: Waiter<Guest>): (wasServed: boolean) => void {
    const { band, ticket } = waiter;
    const key = laneKey(band, ticket);
    const lane = this.lanes.get(key) ?? {
      key,
      band,
      model: ticket.models[0] ?? '',
      servedBy: new Set(),
      queue: new FairQueue(),
      movedAtMs: this.clock.nowMs(),
    };
    this.lanes.set(key, lane);
    for (const model of ticket.models) lane.servedBy.add(model);
    const leaveLane = lane.queue.add(waiter);
    const freeSpace = this.#space.add(waiter);
    const cancelExpiry = this.clock.after(Math.max(0, band.ttlMs - (ticket.waitedMs ?? 0)), () => {
      waiter.leave(false);
      this.onEvicted(waiter, 'ttl');
    });
    return (wasServed) => {
      cancelExpiry();
      freeSpace();
      leaveLane(wasServed);
      if (wasServed) lane.movedAtMs = this.clock.nowMs();
      if (lane.queue.size === 0) this.lanes.delete(key);
    };
  }
}

function firstCharge({ promptTokens, sequences, maxOutputTokens, isCapLoose }: Ticket): number {
  const { withoutCap, atMost } = outputTokens;
  const eachOutput = Math.max(maxOutputTokens ?? withoutCap, isCapLoose ? withoutCap : 0);
  return 1 + promptTokens + sequences * Math.min(eachOutput, atMost);
}

function laneKey(band: Band, { models }: Ticket): string {
  return `${band.name} ${models[0] ?? ''}`;
}
