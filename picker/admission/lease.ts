import type { CancelTimer, Clock } from '../../common/clock.js';
import type { Work } from '../endpoints/load.js';
import type { Replica } from '../endpoints/replica.js';
import type { Scheduler } from '../scheduling/scheduler.js';
import type { Ticket } from '../scheduling/ticket.js';
import type { Ending } from '../usage/ending.js';

interface Lessor {
  readonly clock: Clock;
  readonly scheduler: Scheduler;
  readonly priority: number;
  /** The request runs already, and its prefill is taken to be over. */
  readonly isAdopted: boolean;
  /** Its place on the replica that prefills it, if that is another. */
  readonly prefill?: Lease | undefined;
  /** The replica may have room that it did not have. */
  onRoom(): void;
  onReleased(): void;
}

interface Placement {
  readonly replica: Replica;
  readonly work: Work;
  readonly startMs: number;
  /** With nothing ahead of it, its time to first token measures the replica's speed. */
  readonly wasAlone: boolean;
  readonly forgetPrompt: () => void;
  readonly vacate: () => void;
  readonly cancelTimer: CancelTimer;
}

/** A report of the first token costs a call from Envoy. A shorter prefill is timed by the clock instead. */
const longPrefillMs = 25;

/** A report can be lost, so it is awaited for only this many times the expected prefill. */
const patience = 4;

/** One request's place on a replica. Whoever holds it must release it; releasing twice is harmless. */
export class Lease {
  /** Whether Envoy should report the stream's first token. */
  readonly wantsFirstToken: boolean;
  readonly cachedTokens: number;
  /** What another replica has read for it, or was reading when the request ended. */
  prefilledTokens = 0;
  readonly #returnTrial: (() => void) | undefined;
  #placement: Placement | undefined;

  constructor(
    replica: Replica,
    private readonly ticket: Ticket,
    private readonly lessor: Lessor,
  ) {
    this.cachedTokens = lessor.scheduler.cachedTokens(replica, ticket);
    const prefillMs = replica.load.prefillMs(ticket.promptTokens - this.cachedTokens);
    this.wantsFirstToken = !lessor.isAdopted && !lessor.prefill && ticket.streamed && prefillMs >= longPrefillMs;
    this.#placement = this.#place(replica);
    if (lessor.isAdopted) replica.load.adopted(this.#placement.work);
    else this.#returnTrial = replica.health.dispatched();
    if (lessor.prefill) replica.load.prefilled(this.#placement.work);
  }

  /** Envoy retried, and another replica is serving. */
  moveTo(replica: Replica): void {
    if (!this.#placement || this.#placement.replica === replica) return;
    this.notServed();
    this.#leave(this.#placement);
    this.#placement = { ...this.#place(replica), wasAlone: false };
    this.lessor.onRoom();
  }

  /** The replica gave an error or was never asked, so it has not cached the prompt. */
  notServed(): void {
    this.#placement?.forgetPrompt();
  }

  prefilledElsewhere(ending: Ending): void {
    const { prefill } = this.lessor;
    if (!prefill) return;
    if (ending === 'completed' || ending === 'cancelled') this.prefilledTokens = this.ticket.promptTokens;
    prefill.#placement?.replica.ended(ending, this.ticket.tenant);
    if (ending !== 'completed') prefill.notServed();
    prefill.release();
  }

  firstToken(): void {
    if (!this.#placement) return;
    const { replica, work, startMs, wasAlone, cancelTimer } = this.#placement;
    cancelTimer();
    if (wasAlone) replica.load.measuredPrefill(work.uncachedTokens, this.lessor.clock.nowMs() - startMs);
    if (replica.load.prefilled(work)) this.lessor.onRoom();
  }

  release(): void {
    if (!this.#placement) return;
    this.#leave(this.#placement);
    this.#placement = undefined;
    this.lessor.prefill?.release();
    this.lessor.onReleased();
    this.lessor.onRoom();
  }

  /** Releases it for a request that was not sent, and takes back its prompt and any trial. A prefill that has ended stands. */
  cancel(): void {
    for (const lease of [this, this.lessor.prefill]) {
      if (!lease || !lease.#placement) continue;
      lease.notServed();
      lease.#returnTrial?.();
    }
    this.release();
  }

  /** Releases it, though the request may still be running. */
  disown(): void {
    this.#placement?.replica.load.disowned(this.#placement.work);
    this.release();
  }

  #place(replica: Replica): Placement {
    const { clock, scheduler, priority } = this.lessor;
    const { load } = replica;
    const { promptTokens, sequences } = this.ticket;
    const work = {
      priority,
      sequences,
      promptTokens,
      uncachedTokens: promptTokens - scheduler.cachedTokens(replica, this.ticket),
    };
    const wasAlone = load.prefillTokens === 0 && load.requests < load.slots;
    load.add(work);
    const expectedMs = load.prefillMs(load.prefillTokens) * (this.wantsFirstToken ? patience : 1);
    return {
      replica,
      work,
      startMs: clock.nowMs(),
      wasAlone,
      forgetPrompt: scheduler.remember(replica, this.ticket),
      vacate: scheduler.occupy(replica, this.ticket),
      cancelTimer: clock.after(expectedMs, () => {
        if (load.prefilled(work)) this.lessor.onRoom();
      }),
    };
  }

  #leave({ replica, work, vacate, cancelTimer }: Placement): void {
    cancelTimer();
    vacate();
    replica.load.remove(work);
  }
}
