import { setTimeout as sleep } from 'node:timers/promises';
import { Causes } from '../../../common/causes.js';
import { repeat } from '../../../common/chores.js';
import { chunksOf } from '../../../common/chunks.js';
import type { Clock } from '../../../common/clock.js';
import { messageOf, UserError } from '../../../common/errors.js';
import { groupBy } from '../../../common/group-by.js';
import type { Logger } from '../../../common/logging.js';
import type { Claim, Counters, HoldId, Used, Verdict } from './counters.js';
import { type Entry, Journal } from './journal.js';
import type { MemoryCounters } from './memory.js';
import type { RedisScript } from './redis.js';
import { Share } from './share.js';

interface Parts {
  readonly redis: RedisScript;
  /** Follows this picker's own holds all the time, so that an outage does not begin with empty counters. */
  readonly local: MemoryCounters;
  readonly onOutage: 'share' | 'deny';
  readonly pickers: () => number;
  readonly clock: Pick<Clock, 'nowMs'>;
  readonly log: Logger;
}

interface Batch<Item = Entry> {
  readonly orgId: string;
  readonly entries: readonly Item[];
}

const probeMs = 250;
const tidyMs = 1000;
const renewMs = 5000;
const pulseMs = 5000;
/** Small enough that other pickers' claims do not wait long behind them. */
const restoring = { entriesPerCall: 100, callsAtOnce: 4 };

const neverAdmitted: Used = { tokens: 0, costMicros: 0n, isVoid: true };

/**
 * Counters in Redis. From the first call that fails until Redis answers again, no request waits for it. Then Redis is told what it
 * missed. In a cluster all of this holds for each organisation by itself, so one shard's failure leaves the others' limits exact.
 */
export class SharedCounters implements Counters {
  /** By `RedisScript.domainOf`. */
  readonly #down = new Set<string>();
  readonly #calls = new Set<Promise<unknown>>();
  readonly #loggedCauses = new Causes();
  readonly #journal: Journal;
  readonly #share: Share;
  /** They come many at a time, and no request waits for them, so they share calls. */
  readonly #settled: (HoldId & { readonly used: Used })[] = [];
  readonly #chores = [
    repeat(renewMs, () => this.#renew()),
    repeat(tidyMs, () => this.#tidy()),
    repeat(pulseMs, () => this.#checkPulse()),
  ];
  /** A connection was replaced, perhaps with no call failing, and the server behind it may lack some of what it was told. */
  #mayHaveLost = false;
  #isRecovering = false;
  #failures = 0;
  #isClosed = false;

  constructor(private readonly parts: Parts) {
    this.#journal = new Journal(parts.clock);
    this.#share = new Share(parts.pickers, parts.clock);
  }

  get isUp(): boolean {
    return this.#down.size === 0;
  }

  /** Throws if the URL or the TLS files are wrong. An outage passes, so the picker starts in spite of one. */
  async start(): Promise<void> {
    const { redis } = this.parts;
    await redis.check().catch((cause: unknown) => {
      if (cause instanceof UserError) throw cause;
      this.#failed(redis.domainOf('start'), cause);
    });
    this.#share.countPickers();
    redis.onNewConnection(() => {
      this.#mayHaveLost = true;
      void this.#recover();
    });
  }

  async reserve(claim: Claim): Promise<Verdict | undefined> {
    const { redis, local, onOutage } = this.parts;
    this.#sendSettled();
    const isAsked = this.#reaches(claim);
    const exact = isAsked ? await this.#call(claim, redis.reserve(claim)) : undefined;
    const verdict = exact ?? (onOutage === 'share' ? await local.reserve(this.#share.of(claim)) : undefined);
    const cost = claim.costsMicros[verdict?.granted ?? -1];
    if (cost !== undefined) {
      if (exact) local.hold(claim, cost);
      this.#journal.admitted(claim, cost);
    }
    if (isAsked && !exact && claim.costsMicros.length > 0) {
      this.#journal.unanswered(claim);
      if (cost === undefined) this.#journal.settled(claim, neverAdmitted);
    }
    return verdict;
  }

  release(hold: HoldId): void {
    this.parts.local.release(hold);
    if (this.#journal.released(hold) && this.#reaches(hold)) void this.#call(hold, this.parts.redis.release(hold));
  }

  settle(hold: HoldId, used: Used): void {
    this.parts.local.settle(hold, used);
    this.#journal.settled(hold, used);
    if (this.#settled.push({ requestId: hold.requestId, orgId: hold.orgId, used }) === 1)
      queueMicrotask(() => this.#sendSettled());
  }

  /** No limit depends on it, so its failure begins no outage. */
  async mark(): Promise<string | undefined> {
    return this.isUp ? this.parts.redis.mark().catch(() => undefined) : undefined;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const stop of this.#chores) stop();
    this.#sendSettled();
    await Promise.all(this.#calls);
    this.parts.redis.close();
  }

  #reaches({ orgId }: Pick<HoldId, 'orgId'>): boolean {
    return !this.#down.has(this.parts.redis.domainOf(orgId));
  }

  /** Gives undefined for a call that fails, which may have run all the same. */
  #call<Reply>({ orgId }: Pick<HoldId, 'orgId'>, reply: Promise<Reply>): Promise<Reply | undefined> {
    const call = reply
      .catch((error: unknown) => this.#failed(this.parts.redis.domainOf(orgId), error))
      .finally(() => this.#calls.delete(call));
    this.#calls.add(call);
    return call;
  }

  #failed(domain: string, error: unknown): undefined {
    const { log, onOutage } = this.parts;
    const cause = messageOf(error);
    if (this.#loggedCauses.add(cause))
      log.error({ cause, on_outage: onOutage }, this.isUp ? 'Redis is not answering' : 'Redis is still not usable');
    this.#failures++;
    this.#down.add(domain);
    void this.#recover();
  }

  #sendSettled(): void {
    if (this.#settled.length === 0) return;
    for (const batch of batchesOf(this.#settled.splice(0), restoring.entriesPerCall))
      if (this.#reaches(batch)) void this.#call(batch, this.parts.redis.settleAll(batch.orgId, batch.entries));
  }

  #tidy(): void {
    this.#journal.forgetOld();
    this.#share.countPickers();
  }

  #renew(): void {
    for (const batch of batchesOf(this.#journal.open, 1000)) {
      const ids = batch.entries.map(({ requestId }) => requestId);
      if (this.#reaches(batch)) void this.#call(batch, this.parts.redis.renew(batch.orgId, ids));
    }
  }

  /** Without it, a picker that has no requests would never find an outage. In a cluster it reaches one shard. */
  #checkPulse(): void {
    const domain = this.parts.redis.domainOf('start');
    if (this.#down.has(domain)) return;
    const failuresBefore = this.#failures;
    this.parts.redis.pulse(domain).catch((error: unknown) => {
      // An outage that a request has found meanwhile may already be over.
      if (!this.#isClosed && this.#failures === failuresBefore) this.#failed(domain, error);
    });
  }

  async #recover(): Promise<void> {
    if (this.#isRecovering) return;
    this.#isRecovering = true;
    while (!this.#isClosed && (this.#mayHaveLost || !this.isUp)) {
      if (!this.isUp) await sleep(probeMs, undefined, { ref: false });
      await this.#catchUp(await this.#answering());
    }
    this.#isRecovering = false;
  }

  /** Those that are down and answer now. */
  async #answering(): Promise<Set<string>> {
    const domains = new Set(this.#down);
    // A call from before the outage must not time out after its end, and begin another.
    await Promise.all(this.#calls);
    await Promise.all(
      [...domains].map((domain) =>
        this.parts.redis.probe(domain).catch((error: unknown) => {
          domains.delete(domain);
          this.#failed(domain, error);
        }),
      ),
    );
    return domains;
  }

  /** Tells Redis what the journal has for these domains, and counts them as up. */
  async #catchUp(domains: Set<string>): Promise<void> {
    const { redis, log } = this.parts;
    const [revision, isForAll] = [this.#journal.revision, this.#mayHaveLost];
    this.#mayHaveLost = false;
    if (domains.size === 0 && !isForAll) return;
    const isReturning = ({ orgId }: Pick<HoldId, 'orgId'>): boolean => domains.has(redis.domainOf(orgId));
    const isDue = (one: Pick<HoldId, 'orgId'>): boolean => isReturning(one) || (isForAll && this.#reaches(one));
    const restore = async (batch: Batch): Promise<void> => {
      const reply = await this.#call(batch, this.#restore(batch));
      if (reply === undefined) domains.delete(redis.domainOf(batch.orgId));
    };

    const batches = batchesOf(this.#journal.changedSince(0).filter(isDue), restoring.entriesPerCall);
    for (const some of chunksOf(batches, restoring.callsAtOnce)) await Promise.all(some.filter(isDue).map(restore));

    // Under load there is always more. One organisation's calls run in order, so what is sent now precedes its next claim.
    for (const batch of batchesOf(this.#journal.changedSince(revision).filter(isReturning), restoring.entriesPerCall))
      void restore(batch);
    for (const domain of domains) this.#down.delete(domain);
    if (domains.size === 0 || !this.isUp) return;
    this.#loggedCauses.clear();
    log.info('Redis answers again');
  }

  async #restore({ orgId, entries }: Batch): Promise<true> {
    const nowMs = this.parts.clock.nowMs();
    const revision = this.#journal.revision;
    await this.parts.redis.restore(
      orgId,
      entries.map(({ requestId, admitted, running, used }) => ({
        requestId,
        admitted: admitted && { ...admitted, ageMs: Math.floor(nowMs - admitted.atMs) },
        running,
        used,
      })),
    );
    this.#journal.delivered(entries.filter((entry) => entry.revision <= revision));
    return true;
  }
}

function batchesOf<Item extends HoldId>(all: Iterable<Item>, size: number): Batch<Item>[] {
  return [...groupBy(all, ({ orgId }) => orgId)].flatMap(([orgId, ofOrg]) =>
    [...chunksOf(ofOrg, size)].map((entries) => ({ orgId, entries })),
  );
}
