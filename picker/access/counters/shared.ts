import { setTimeout as sleep } from 'node:timers/promises';
import { chunksOf } from '../../../common/chunks.js';
import { messageOf, UserError } from '../../../common/errors.js';
import type { Logger } from '../../../common/logging.js';
import type { Claim, Counters, HoldId, Meter, Used, Verdict } from './counters.js';
import type { MemoryCounters } from './memory.js';
import type { RedisScript } from './redis.js';

interface Parts {
  readonly redis: RedisScript;
  /** Follows this picker's own holds all the time, so that an outage does not begin with empty counters. */
  readonly local: MemoryCounters;
  readonly onOutage: 'share' | 'deny';
  readonly pickers: () => number;
  readonly log: Logger;
}

const probeMs = 250;
const renewMs = 5000;

/** Beyond this, holds are left to lapse. */
const maxUnsettled = 100_000;

/** Counters in Redis. From the first call that fails until Redis answers again, no request waits for it. */
export class SharedCounters implements Counters {
  isUp = true;
  #isClosed = false;
  /** This picker's holds that Redis may have, with their organisations. */
  readonly #held = new Map<string, string>();
  /** Settlements that Redis may not have run. */
  readonly #unsettled = new Map<HoldId, Used>();
  readonly #renewal = setInterval(() => this.isUp && void this.#renew().catch(this.#failed), renewMs).unref();

  constructor(private readonly parts: Parts) {}

  async start(): Promise<void> {
    await this.parts.redis.firstAttempt();
    await this.parts.redis.probe().catch((cause: unknown) => {
      // An outage passes, and this does not.
      if (/^(WRONGPASS|NOAUTH|NOPERM)/.test(messageOf(cause)))
        throw new UserError(`Redis refuses the picker (${messageOf(cause)}); check the user and password in its URL`, {
          cause,
        });
      this.#failed(cause);
    });
  }

  async reserve(claim: Claim): Promise<Verdict | undefined> {
    const { redis, local, onOutage, pickers } = this.parts;
    const verdict = this.isUp ? await redis.reserve(claim).catch(this.#failed) : 'not asked';
    if (typeof verdict === 'object') {
      const cost = claim.costsMicros[verdict.granted ?? -1];
      if (cost === undefined) return verdict;
      local.hold(claim, cost);
      this.#held.set(claim.requestId, claim.orgId);
      return verdict;
    }

    const meters = claim.meters.map((meter) => shareOf(meter, pickers(), claim));
    const own = onOutage === 'share' ? await local.reserve({ ...claim, meters }) : undefined;
    // A call that went unanswered may still have run.
    if (verdict === undefined) {
      this.#held.set(claim.requestId, claim.orgId);
      if (own?.granted === undefined) this.settle(claim, { tokens: 0, costMicros: 0n });
    }
    return own;
  }

  release(hold: HoldId): void {
    this.parts.local.release(hold);
    if (this.isUp) this.parts.redis.release(hold).catch(this.#failed);
  }

  settle(hold: HoldId, used: Used): void {
    this.parts.local.settle(hold, used);
    const isInRedis = this.#held.delete(hold.requestId);
    if (this.isUp) this.#send(hold, used).catch(this.#failed);
    else if (isInRedis && this.#unsettled.size < maxUnsettled) this.#unsettled.set(hold, used);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#renewal);
    // Calls run in order, so this one's answer means that the settlements have run.
    if (this.isUp) await this.parts.redis.probe().catch(() => undefined);
    this.parts.redis.close();
  }

  async #send(hold: HoldId, used: Used): Promise<void> {
    this.#unsettled.set(hold, used);
    await this.parts.redis.settle(hold, used);
    this.#unsettled.delete(hold);
  }

  #renew(): Promise<unknown> {
    const byOrg = new Map<string, string[]>();
    for (const [requestId, orgId] of this.#held) {
      const ids = byOrg.get(orgId) ?? [];
      byOrg.set(orgId, ids);
      ids.push(requestId);
    }
    return Promise.all(
      [...byOrg].flatMap(([orgId, ids]) => [...chunksOf(ids, 1000)].map((some) => this.parts.redis.renew(orgId, some))),
    );
  }

  readonly #failed = (error: unknown): undefined => {
    if (!this.isUp) return;
    this.isUp = false;
    const { log, onOutage } = this.parts;
    log.error({ cause: messageOf(error), on_outage: onOutage }, 'Redis is not answering');
    void this.#recover();
  };

  /** Settlements go before any new claim, whose floor includes them and would have them counted twice. */
  async #recover(): Promise<void> {
    while (!this.#isClosed) {
      await sleep(probeMs, undefined, { ref: false });
      try {
        await this.parts.redis.probe();
        await this.#renew();
        for (const some of chunksOf(this.#unsettled, 200))
          await Promise.all(some.map(([hold, used]) => this.#send(hold, used)));
      } catch {
        continue;
      }
      if (this.#unsettled.size > 0) continue;
      this.isUp = true;
      this.parts.log.info('Redis answers again');
      return;
    }
  }
}

/** One picker's part of each limit, but never so little that a request which fits the whole could not go at all. */
function shareOf({ scopeId, rpm, tpm, concurrency, budget }: Meter, pickers: number, { tokens }: Claim): Meter {
  const part = (limit: number | undefined, atLeast = 1): number | undefined =>
    limit && Math.min(limit, Math.max(atLeast, Math.floor(limit / pickers)));
  const { limitMicros = 0n, storedMicros = 0n } = budget ?? {};
  const leftMicros = limitMicros > storedMicros ? limitMicros - storedMicros : 0n;
  return {
    scopeId,
    rpm: part(rpm),
    tpm: part(tpm, tokens),
    concurrency: part(concurrency),
    budget: budget && { ...budget, limitMicros: limitMicros - leftMicros + leftMicros / BigInt(pickers) },
  };
}
