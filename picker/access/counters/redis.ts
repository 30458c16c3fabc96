import { readFileSync } from 'node:fs';
import { Redis } from 'ioredis';
import { z } from 'zod';
import { packagePath } from '../../../common/package.js';
import type { Claim, HoldId, Used, Verdict } from './counters.js';

interface RedisOptions {
  readonly url: string;
  readonly timeoutMs: number;
  /** Replaces Redis's own clock, so that a test need not wait for a window to pass. */
  readonly nowMs?: () => number;
}

type ScriptedRedis = Redis & { counters(key: string, call: string): Promise<unknown> };

const reading = z
  .tuple([z.int(), z.int(), z.int(), z.string(), z.int()])
  .transform(([requests, tokens, running, used, waitSeconds]) => ({
    requests,
    tokens,
    running,
    usedMicros: BigInt(used),
    waitSeconds,
  }));
const reserveReply = z.tuple([z.int()], reading);

/** Runs `redis.lua`. Each method is one round trip, and rejects if Redis has not answered in time. Calls run in the order made. */
export class RedisScript {
  readonly #redis: ScriptedRedis;
  #connectionError: Error | undefined;

  constructor(private readonly options: RedisOptions) {
    // A call is sent now or never: sent late, a reservation would be for a request that has long gone.
    this.#redis = new Redis(options.url, {
      enableOfflineQueue: false,
      autoResendUnfulfilledCommands: false,
      maxRetriesPerRequest: 0,
      connectTimeout: 2000,
      socketTimeout: 5000,
      retryStrategy: () => 200,
      scripts: {
        counters: { numberOfKeys: 1, lua: readFileSync(packagePath('picker/access/counters/redis.lua'), 'utf8') },
      },
    }) as ScriptedRedis;
    this.#redis.on('error', (error: Error) => (this.#connectionError = error));
    this.#redis.on('ready', () => (this.#connectionError = undefined));
  }

  /** Resolves when the first attempt to connect has ended, either way. */
  firstAttempt(): Promise<unknown> {
    return new Promise((resolve) => this.#redis.once('ready', resolve).once('error', resolve).once('close', resolve));
  }

  async reserve({ orgId, ...claim }: Claim): Promise<Verdict> {
    const [choice, ...readings] = reserveReply.parse(await this.#run('reserve', orgId, claim));
    return { granted: choice === 0 ? undefined : choice - 1, meters: claim.meters, readings };
  }

  release({ orgId, requestId }: HoldId): Promise<unknown> {
    return this.#run('release', orgId, { requestId });
  }

  settle({ orgId, requestId }: HoldId, used: Used): Promise<unknown> {
    return this.#run('settle', orgId, { requestId, ...used });
  }

  /** A hold lapses 30 s after it was made or last renewed. */
  renew(orgId: string, requestIds: readonly string[]): Promise<unknown> {
    return this.#run('renew', orgId, { requestIds });
  }

  /** A write, because a replica or a full Redis would answer a ping. */
  probe(): Promise<unknown> {
    return this.#inTime(this.#redis.set('llmgw:probe', 1, 'PX', 1000));
  }

  close(): void {
    this.#redis.disconnect();
  }

  #run(operation: string, orgId: string, fields: object): Promise<unknown> {
    const call = { operation, nowMs: this.options.nowMs?.(), ...fields };
    const json = JSON.stringify(call, (_, value: unknown) => (typeof value === 'bigint' ? String(value) : value));
    return this.#inTime(this.#redis.counters(`llmgw:{${orgId}}`, json));
  }

  #inTime(reply: Promise<unknown>): Promise<unknown> {
    const { timeoutMs } = this.options;
    return new Promise((resolve, reject) => {
      // If it was this process that stalled, the reply is waiting in the socket. The extra turn of the loop reads it.
      const timer = setTimeout(() => setImmediate(reject, new Error(`no answer within ${timeoutMs} ms`)), timeoutMs);
      reply
        .then(resolve, (error: unknown) => reject(this.#connectionError ?? (error as Error)))
        .finally(() => clearTimeout(timer));
    });
  }
}
