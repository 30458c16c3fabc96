import type { Clock } from '../../common/clock.js';
import type { EngineLoad } from '../../common/engines/engine-load.js';
import { SlotEstimate } from './slot-estimate.js';
import type { Endpoint } from './endpoint.js';

/** What one lease asks of its replica. */
export interface Work {
  readonly priority: number;
  readonly sequences: number;
  readonly promptTokens: number;
  readonly uncachedTokens: number;
}

type Limits = Pick<Endpoint, 'maxConcurrency' | 'cacheTokens' | 'prefillTokensPerMs'>;

interface Scrape {
  readonly running: number;
  readonly waiting: number;
  readonly kvUsage: number | undefined;
  /** Requests beyond the leases: a dead picker's, or a client's that goes to the engine directly. */
  readonly foreign: number;
  readonly uncachedTokens: number;
}

const completionWindowMs = 30_000;

/** Slower than a small model on a GPU and faster than a large one. The first streams correct it. */
const initialPrefillTokensPerMs = 10;

/** The first token of a smaller prefill times the network and a decode step, and shows only that the engine is no slower. */
const measurablePrefill = { tokens: 1000, ms: 500 };

/** One replica's load now: the last scrape, brought up to date by the leases. Only its model's coordinator has any. */
export class ReplicaLoad {
  // A decision reads these of every replica, and a lease changes those of one. So they are worked out on change.
  /** Running and waiting, ours and others', as the engine counts them: one for each sequence. */
  requests = 0;
  slots = Infinity;
  freeSlots = Infinity;
  /** In the engine's own queue. */
  waiting = 0;
  kvUsage: number | undefined;

  /** Sums over the sets below. They change only as a lease enters or leaves a set, so they cannot drift. */
  promptTokens = 0;
  prefillTokens = 0;
  #uncachedTokens = 0;
  #sequences = 0;
  readonly #leases = new Set<Work>();
  readonly #prefilling = new Set<Work>();

  #scrape: Scrape | undefined;
  #sequencesDuringScrape = 0;
  #scrapedCacheTokens: number | undefined;
  readonly #estimate = new SlotEstimate();
  #prefillTokensPerMs: number | undefined;
  #completions = { decayedCount: 0, atMs: 0 };

  constructor(
    private limits: Limits,
    private readonly clock: Clock,
  ) {
    this.#derive();
  }

  configure(limits: Limits): void {
    this.limits = limits;
    this.#derive();
  }

  get inflight(): number {
    return this.#leases.size;
  }

  get cacheTokens(): number | undefined {
    return this.limits.cacheTokens ?? this.#scrapedCacheTokens;
  }

  get isScraped(): boolean {
    return this.#scrape !== undefined;
  }

  /** Requests may be waiting on a guess, which only a scrape can correct. */
  get wantsScrape(): boolean {
    return this.limits.maxConcurrency === undefined && this.#estimate.wouldLearnAt(this.requests);
  }

  get completionsPerSecond(): number | undefined {
    const completions = this.#recentCompletions();
    return completions < 0.5 ? undefined : (1000 * completions) / completionWindowMs;
  }

  isPrefillingAbove(priority: number): boolean {
    for (const work of this.#prefilling) if (work.priority > priority) return true;
    return false;
  }

  add(work: Work): void {
    this.#leases.add(work);
    this.#prefilling.add(work);
    this.#sequencesDuringScrape += work.sequences;
    this.#sequences += work.sequences;
    this.promptTokens += work.promptTokens;
    this.prefillTokens += work.uncachedTokens;
    this.#uncachedTokens += work.uncachedTokens;
    this.#derive();
  }

  /** Says whether it was still in prefill. */
  prefilled(work: Work): boolean {
    const wasPrefilling = this.#prefilling.delete(work);
    if (wasPrefilling) this.prefillTokens -= work.uncachedTokens;
    return wasPrefilling;
  }

  remove(work: Work): void {
    this.prefilled(work);
    if (!this.#leases.delete(work)) return;
    this.#sequences -= work.sequences;
    this.promptTokens -= work.promptTokens;
    this.#uncachedTokens -= work.uncachedTokens;
    this.#derive();
  }

  /** Call after `add`. The last scrape has counted this request as someone else's, and it must not count twice. */
  adopted(work: Work): void {
    this.prefilled(work);
    this.#countAsForeign(work, -1);
  }

  /** Call before `remove`. Until a scrape says otherwise, the request counts as someone else's, so that its slot is not given away. */
  disowned(work: Work): void {
    this.#sequencesDuringScrape -= work.sequences;
    this.#countAsForeign(work, 1);
  }

  #countAsForeign({ sequences, uncachedTokens }: Work, sign: 1 | -1): void {
    const scrape = this.#scrape;
    this.#scrape = scrape && {
      ...scrape,
      foreign: Math.max(0, scrape.foreign + sign * sequences),
      uncachedTokens: scrape.uncachedTokens - sign * uncachedTokens,
    };
    this.#derive();
  }

  /** Any lease that lives between this call and `scraped` may be in the engine's figures. */
  scrapeStarted(): void {
    this.#sequencesDuringScrape = this.#sequences;
  }

  /** Without both counts it forgets the last scrape: old figures would mislead more than none. */
  scraped({ running, waiting, kvUsage, cacheTokens }: Partial<EngineLoad> = {}): void {
    this.#scrapedCacheTokens = cacheTokens ?? this.#scrapedCacheTokens;
    this.#scrape = undefined;
    if (running !== undefined && waiting !== undefined) {
      const foreign = Math.max(0, running + waiting - this.#sequencesDuringScrape);
      this.#scrape = { running, waiting, kvUsage, foreign, uncachedTokens: this.#uncachedTokens };
      // A queue for want of memory says nothing of slots.
      if ((kvUsage ?? 0) < 0.9) this.#estimate.observe(running, waiting, this.clock.nowMs());
    }
    this.#derive();
  }

  #derive(): void {
    const scrape = this.#scrape;
    this.requests = this.#sequences + (scrape?.foreign ?? 0);
    this.slots = this.limits.maxConcurrency ?? this.#estimate.slots;
    // A queue that the engine had with slots to spare, for want of memory say, shrinks as requests end.
    const reportedQueue = scrape ? Math.min(scrape.waiting, this.requests - scrape.running) : 0;
    this.waiting = Math.max(0, this.requests - this.slots, reportedQueue);
    this.freeSlots = this.waiting > 0 ? 0 : this.slots - this.requests;

    const sinceScrape = (this.#uncachedTokens - (scrape?.uncachedTokens ?? 0)) / (this.cacheTokens ?? Infinity);
    this.kvUsage = scrape?.kvUsage === undefined ? undefined : Math.max(0, Math.min(1, scrape.kvUsage + sinceScrape));
  }

  get knowsPrefillSpeed(): boolean {
    return (this.limits.prefillTokensPerMs ?? this.#prefillTokensPerMs) !== undefined;
  }

  prefillMs(tokens: number): number {
    return tokens / (this.limits.prefillTokensPerMs ?? this.#prefillTokensPerMs ?? initialPrefillTokensPerMs);
  }

  measuredPrefill(tokens: number, elapsedMs: number): void {
    const sample = tokens / Math.max(1, elapsedMs);
    const isMostlyOverhead = tokens < measurablePrefill.tokens && elapsedMs < measurablePrefill.ms;
    if (isMostlyOverhead && elapsedMs >= this.prefillMs(tokens)) return;
    this.#prefillTokensPerMs = 0.8 * (this.#prefillTokensPerMs ?? sample) + 0.2 * sample;
  }

  completed(): void {
    this.#completions = { decayedCount: this.#recentCompletions() + 1, atMs: this.clock.nowMs() };
  }

  #recentCompletions(): number {
    const { decayedCount, atMs } = this.#completions;
    return decayedCount * Math.exp((atMs - this.clock.nowMs()) / completionWindowMs);
  }
}
