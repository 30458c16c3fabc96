import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { AbstractConnector, Cluster, Redis } from 'ioredis';
import { z } from 'zod';
import { parseRedisUrl, type RedisTarget } from '../../../common/config/redis-url.js';
import { messageOf } from '../../../common/errors.js';
import { packagePath } from '../../../common/package.js';
import { until } from '../../../common/until.js';
import type { Claim, HoldId, Verdict } from './counters.js';
import type { Entry } from './journal.js';
import { type Ask, checkTarget, refusal } from './redis-check.js';
import { dropWhenBroken, dropWhenSilent } from './redis-sockets.js';

interface RedisOptions {
  readonly url: string;
  /** Paths of PEM files. */
  readonly tls?: { readonly ca?: string; readonly cert?: string; readonly key?: string };
  readonly timeoutMs: number;
  /** Replaces Redis's own clock, so that a test need not wait for a window to pass. */
  readonly nowMs?: () => number;
}

interface Restored extends Pick<Entry, 'requestId' | 'running' | 'used'> {
  readonly admitted?: { readonly ageMs: number; readonly tokens: number; readonly windows: readonly string[] };
}

type ScriptedRedis = (Redis | Cluster) & { counters(key: string, absentKey: string, call: string): Promise<unknown> };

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

const reconnectMs = 200;
/** For calls that no request waits for. */
const patientMs = 3000;
const socket = {
  connectTimeout: 2000,
  disconnectTimeout: 200,
  // On a hosted Redis's notice, the client would change sockets without an event, and nothing would watch the new one.
  maintNotifications: 'disabled',
} as const;

/**
 * Runs `redis.lua` and `restore.lua`. Each method is one round trip, and rejects if Redis has not answered in time. Calls for one organisation run in
 * the order made, unless its slot is moving.
 */
export class RedisScript {
  readonly #target: RedisTarget;
  readonly #tls: ConnectionOptions | undefined;
  readonly #redis: ScriptedRedis;
  readonly #usedNodes = new WeakSet<Redis>();
  #connectionError: Error | undefined;
  #isClosed = false;

  constructor(private readonly options: RedisOptions) {
    this.#target = parseRedisUrl(options.url);
    this.#tls = tlsOptions(this.#target, options.tls);
    dropWhenBroken(AbstractConnector.prototype);
    const redis = connect(this.#target, this.#tls);
    redis.defineCommand('counters', { numberOfKeys: 2, lua: readScript() });
    redis.on(
      'error',
      (error: Error & { lastNodeError?: Error }) => (this.#connectionError = error.lastNodeError ?? error),
    );
    redis.on('ready', () => (this.#connectionError = undefined));
    redis.on('+node', (node: Redis) => node.once('ready', () => this.#usedNodes.add(node)));
    if (redis instanceof Cluster) redis.on('+node', dropWhenSilent);
    else dropWhenSilent(redis);
    // The client gives up for good if a failover is announced just as it asks for the master.
    const reconnect = (): void => {
      if (!this.#isClosed) redis.connect().catch(() => undefined);
    };
    redis.on('end', () => setTimeout(reconnect, reconnectMs).unref());
    this.#redis = redis as ScriptedRedis;
  }

  /** Resolves once Redis is usable. It rejects with a `UserError` for a mistake in the settings, and otherwise for an outage. */
  async check(): Promise<void> {
    await checkTarget(this.#target, this.#ask);
    await until(() => this.#redis.status === 'ready', patientMs);
    await this.pulse('start').catch((cause: unknown) => {
      throw refusal(cause) ?? cause;
    });
  }

  /** The server may be another from now on, or have restarted. */
  onNewConnection(listener: () => void): void {
    if (!this.#redis.isCluster) this.#redis.on('ready', listener);
    // A cluster's client connects to a node when it needs to, and drops one whose connection ends or is refused.
    else this.#redis.on('-node', (node: Redis) => this.#usedNodes.has(node) && listener());
  }

  /** Names the organisations that fail and return together. A cluster may move any of them by itself. */
  domainOf(orgId: string): string {
    return this.#redis.isCluster ? orgId : 'all';
  }

  async reserve({ orgId, ...claim }: Claim): Promise<Verdict> {
    const [choice, ...readings] = reserveReply.parse(await this.#run('reserve', orgId, claim));
    return { granted: choice === 0 ? undefined : choice - 1, meters: claim.meters, readings };
  }

  release({ orgId, requestId }: HoldId): Promise<unknown> {
    return this.#run('release', orgId, { requestId });
  }

  settleAll(orgId: string, entries: readonly Pick<Entry, 'requestId' | 'used'>[]): Promise<unknown> {
    return this.#run('settle_all', orgId, { entries: entries.map(({ requestId, used }) => ({ requestId, used })) });
  }

  /** A hold lapses 30 s after it was made or last renewed. */
  renew(orgId: string, requestIds: readonly string[]): Promise<unknown> {
    return this.#run('renew', orgId, { requestIds });
  }

  /** Counts what Redis lacks of these requests. Any picker may repeat it, in any order. */
  restore(orgId: string, entries: readonly Restored[]): Promise<unknown> {
    return this.#run('restore', orgId, { entries }, patientMs);
  }

  /** A random text that is the same for all who use this database, until it restarts empty. */
  async mark(): Promise<string> {
    return z.string().parse(await this.#run('mark', 'pickers', { offer: randomUUID() }, patientMs));
  }

  /** A probe that no request waits for, and so may take longer. */
  pulse(domain: string): Promise<unknown> {
    return this.#probe(domain, patientMs);
  }

  probe(domain: string): Promise<unknown> {
    return this.#probe(domain, this.options.timeoutMs);
  }

  close(): void {
    this.#isClosed = true;
    this.#redis.disconnect();
  }

  /** A write, because a replica or a full Redis would answer a ping. */
  #probe(domain: string, timeoutMs: number): Promise<unknown> {
    return this.#inTime(() => this.#redis.set(`llmgw:{${domain}}:probe`, 1, 'PX', 1000), timeoutMs);
  }

  #run(operation: string, orgId: string, fields: object, timeoutMs = this.options.timeoutMs): Promise<unknown> {
    const call = { operation, nowMs: this.options.nowMs?.(), ...fields };
    const json = JSON.stringify(call, (_, value: unknown) => (typeof value === 'bigint' ? String(value) : value));
    return this.#inTime(() => this.#redis.counters(`llmgw:{${orgId}}`, `llmgw:{${orgId}}:absent`, json), timeoutMs);
  }

  #inTime(send: () => Promise<unknown>, timeoutMs: number): Promise<unknown> {
    const redis = this.#redis;
    let isLate = false;
    const attempt = async (): Promise<unknown> => {
      // A call is sent now or never: sent late, a reservation would be for a request that has long gone.
      if (redis.status !== 'ready') throw this.#connectionError ?? new Error('not connected');
      return send().catch((error: unknown) => {
        // The slot is moving, and the call has not run.
        if (!isLate && /^Too many Cluster redirections.*(TRYAGAIN|ASK|MOVED)/.test(messageOf(error))) return attempt();
        throw error;
      });
    };
    return new Promise((resolve, reject) => {
      const fail = (error: Error): void => {
        if (isLate) return;
        isLate = true;
        // A frozen master sends no redirection, so only the other nodes can say who has replaced it.
        if (redis instanceof Cluster && redis.status === 'ready') redis.refreshSlotsCache();
        reject(error);
      };
      // If it was this process that stalled, the reply is waiting in the socket. The extra turn of the loop reads it.
      const timer = setTimeout(() => setImmediate(fail, new Error(`no answer within ${timeoutMs} ms`)), timeoutMs);
      void attempt()
        .then(resolve, fail)
        .finally(() => clearTimeout(timer));
    });
  }

  readonly #ask: Ask = async (address, login, ...commands) => {
    const once = { lazyConnect: true, retryStrategy: null, enableReadyCheck: false };
    const redis = new Redis({ ...address, ...login, ...socket, ...once, socketTimeout: patientMs, tls: this.#tls });
    let cause: unknown;
    redis.on('error', (error) => (cause ??= error));
    try {
      await redis.connect();
      return (await Promise.all(commands.map(([name, ...words]) => redis.call(name, ...words)))).at(-1);
    } catch (error) {
      throw cause ?? error;
    } finally {
      redis.disconnect();
    }
  };
}

function readScript(): string {
  const parts = ['redis', 'restore'].map((name) =>
    readFileSync(packagePath(`picker/access/counters/${name}.lua`), 'utf8'),
  );
  return [...parts, 'return operations[call.operation]()'].join('\n');
}

function connect(target: RedisTarget, tls: ConnectionOptions | undefined): Redis | Cluster {
  const seeds = target.seeds.map((seed) => ({ ...seed }));
  const connection = { ...target.login, ...socket, tls };
  if (target.mode === 'cluster') {
    return new Cluster(seeds, {
      redisOptions: connection,
      clusterRetryStrategy: () => reconnectMs,
      // Shards that are well may serve while the cluster calls itself failed.
      enableReadyCheck: false,
      // Left to itself, the client fails if any seed's name does not resolve, and checks certificates against the addresses.
      dnsLookup: (host, done) => done(null, host),
      // A call whose connection broke may have run, and is not sent again.
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      retryDelayOnTryAgain: 20,
      maxRedirections: 5,
      slotsRefreshTimeout: 2000,
    });
  }
  return new Redis({
    ...connection,
    db: target.database,
    enableOfflineQueue: false,
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    retryStrategy: () => reconnectMs,
    // The master has become a replica, and its name or its sentinels now lead elsewhere.
    reconnectOnError: ({ message }) => message.includes('READONLY'),
    ...(target.mode === 'sentinel'
      ? {
          sentinels: seeds,
          name: target.master,
          sentinelUsername: target.sentinelLogin.username,
          sentinelPassword: target.sentinelLogin.password,
          sentinelTLS: tls,
          enableTLSForSentinelMode: target.isTls,
          sentinelCommandTimeout: 2000,
          sentinelRetryStrategy: () => reconnectMs,
          // A frozen master's connection stays open, so the sentinels' announcement must end it.
          failoverDetector: true,
          sentinelReconnectStrategy: () => 1000,
        }
      : seeds[0]),
  });
}

function tlsOptions({ isTls, mode, seeds }: RedisTarget, files: RedisOptions['tls']): ConnectionOptions | undefined {
  if (!isTls) return undefined;
  const read = (path: string | undefined): string | undefined => path && readFileSync(path, 'utf8');
  // Hosted services route by this name, and Node sends none unless told to.
  const servername = mode === 'standalone' ? seeds.find(({ host }) => isIP(host) === 0)?.host : undefined;
  return { ca: read(files?.ca), cert: read(files?.cert), key: read(files?.key), servername };
}
