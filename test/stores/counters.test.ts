import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { MemoryCounters } from '../../picker/access/counters/memory.js';
import { RedisScript } from '../../picker/access/counters/redis.js';
import { Redis } from '../harness/redis.js';
import { RedisCluster } from '../harness/redis-groups.js';

const servers = ['Redis', 'Valkey', 'a cluster'] as const;
type Server = (typeof servers)[number];

let redis: Redis, valkey: Redis, cluster: RedisCluster;
const scripts = {} as Record<Server, RedisScript>;
let nowMs = 1_800_000_000_000;
let made = 0;

/** Settles one at a time, as the counters in memory do. */
class Script extends RedisScript {
  settle({ orgId, requestId }, used) {
    return this.settleAll(orgId, [{ requestId, used }]);
  }
}

beforeAll(async () => {
  [redis, valkey, cluster] = await Promise.all([
    Redis.start(),
    Redis.start({ program: 'valkey-server' }),
    RedisCluster.start(),
  ]);
  for (const [i, { url }] of [redis, valkey, cluster].entries()) {
    scripts[servers[i]] = new Script({ url, timeoutMs: 30_000, nowMs: () => nowMs });
    await scripts[servers[i]].check();
  }
});
afterAll(async () => {
  for (const script of Object.values(scripts)) script.close();
  await Promise.all([redis, valkey, cluster].map((server) => server?.stop()));
});

const budget = (limit: bigint, floorMicros = 0n, period = '2027-01') => ({
  period,
  history: 0n,
  endsInMs: 1e6,
  limitMicros: limit,
  floorMicros,
});
const used = (tokens: number, costMicros = 0n) => ({ tokens, costMicros });

function setUp(kind: 'memory' | Server) {
  const counters = kind === 'memory' ? new MemoryCounters({ nowMs: () => nowMs }) : scripts[kind];
  const orgId = `org-${made++}`;
  const reserve = async (meters: object[], tokens = 0, costsMicros = [0n]) => {
    const claim = { requestId: `${made++}`, orgId, meters, tokens, costsMicros };
    const { granted, readings } = await counters.reserve(claim);
    return { ...claim, granted, readings, ok: granted !== undefined };
  };
  const read = async (meter: object) => (await reserve([meter], 0, [])).readings[0];
  return { counters, orgId, reserve, read };
}

describe.each(['memory', ...servers] as const)('in %s', (kind) => {
  test('no minute holds more requests than the limit, and the wait that is given is enough', async () => {
    const { reserve } = setUp(kind);
    const key = [{ scopeId: 'k', rpm: 2 }];
    const after = async (ms: number) => ((nowMs += ms), reserve(key));
    nowMs += 999 - (nowMs % 1000);
    expect([(await after(0)).ok, (await after(30_000)).ok]).toEqual([true, true]);
    const refused = await after(29_999);
    expect([refused.ok, refused.readings[0].waitSeconds]).toEqual([false, 1]);
    expect([(await after(1000)).ok, (await after(0)).ok, (await after(200_000)).ok]).toEqual([true, false, true]);
  });

  test('tokens that were reserved and not used come back', async () => {
    const { counters, reserve } = setUp(kind);
    const key = [{ scopeId: 'k', tpm: 1000 }];
    const first = await reserve(key, 900);
    expect((await reserve(key, 900)).ok).toBe(false);
    await counters.settle(first, used(100));
    expect([(await reserve(key, 901)).ok, (await reserve(key, 900)).ok]).toEqual([false, true]);
  });

  test("a settlement after its window has passed does not touch a later window's count", async () => {
    const { counters, reserve, read } = setUp(kind);
    const key = { scopeId: 'k', tpm: 1000 };
    const long = await reserve([key], 900);
    for (let i = 0; i < 3; i++) await ((nowMs += 25_000), scripts[kind]?.renew(long.orgId, [long.requestId]));
    await reserve([key], 500);
    await counters.settle(long, used(10));
    expect((await read(key)).tokens).toBe(500);
  });

  test.each([[{ rpm: 0 }], [{ tpm: 9 }], [{ concurrency: 0 }], [{ budget: budget(9n) }]])(
    "a claim refused by the team's limit leaves the key's counters untouched: %#",
    async (limit) => {
      const { reserve, read } = setUp(kind);
      const key = { scopeId: 'k', rpm: 5, tpm: 100, concurrency: 5, budget: budget(100n) };
      expect((await reserve([key, { scopeId: 'team', ...limit }], 10, [10n])).ok).toBe(false);
      expect(await read(key)).toEqual({ requests: 0, tokens: 0, running: 0, usedMicros: 0n, waitSeconds: 0 });
    },
  );

  test('of forty claims at once on a budget for two, two are granted', async () => {
    const { reserve } = setUp(kind);
    const claims = await Promise.all(
      Array.from({ length: 40 }, () => reserve([{ scopeId: 'k', budget: budget(200n) }], 0, [100n])),
    );
    expect(claims.filter(({ ok }) => ok)).toHaveLength(2);
  });

  test('a release frees the slot and keeps the cost reserved, and settling twice counts once', async () => {
    const { counters, reserve, read } = setUp(kind);
    const key = { scopeId: 'k', concurrency: 1, tpm: 100, budget: budget(100n) };
    const hold = await reserve([key], 50, [50n]);
    expect((await reserve([key])).ok).toBe(false);
    await counters.release(hold);
    expect(await read(key)).toMatchObject({ running: 0, usedMicros: 50n });
    for (let i = 0; i < 2; i++) await counters.settle(hold, used(7, 7n));
    expect(await read(key)).toMatchObject({ tokens: 7, usedMicros: 7n });
  });

  test('the first cost that every budget can pay is taken, and what is free passes an overdrawn one', async () => {
    const { reserve } = setUp(kind);
    const meters = (floor: bigint) => [
      { scopeId: 'k', budget: budget(1000n) },
      { scopeId: 'team', budget: budget(100n, floor) },
    ];
    expect((await reserve(meters(0n), 0, [500n, 60n, 0n])).granted).toBe(1);
    expect((await reserve(meters(900n), 0, [500n, 60n, 0n])).granted).toBe(2);
  });

  test('retries across midnight: the first one after it succeeds, and a late settlement stays in its own day', async () => {
    const { counters, reserve, read } = setUp(kind);
    const on = (day: string) => ({ scopeId: 'k', budget: budget(100n, 0n, day) });
    const late = await reserve([on('2027-01-01')], 0, [100n]);
    for (let i = 0; i < 5; i++) expect((await reserve([on('2027-01-01')], 0, [100n])).ok).toBe(false);
    expect((await reserve([on('2027-01-02')], 0, [100n])).ok).toBe(true);
    await counters.settle(late, used(0, 1n));
    expect((await read(on('2027-01-02'))).usedMicros).toBe(100n);
  });

  test('a counter is raised to the recorded spend and never lowered by it, and keeps every digit of a large one', async () => {
    const { reserve, read } = setUp(kind);
    const at = (floor: bigint) => ({ scopeId: 'k', budget: budget(10n ** 18n, floor) });
    await reserve([at(10n ** 17n + 1n)], 0, [2n]);
    expect((await read(at(5n))).usedMicros).toBe(10n ** 17n + 3n);
  });
});

test.each(servers)('memory and %s give the same verdicts and readings under any order of calls', async (kind) => {
  const step = fc.record({
    call: fc.constantFrom('reserve', 'reserve', 'reserve', 'release', 'settle', 'settle'),
    which: fc.nat(20),
    amount: fc.nat(60),
    waitMs: fc.constantFrom(0, 0, 400, 9000, 25_000),
  });
  const seen = new Set();
  const property = fc.asyncProperty(fc.array(step, { minLength: 30, maxLength: 60 }), async (steps) => {
    const sides = [setUp('memory'), setUp(kind)].map((side) => ({ ...side, holds: [], spent: 0n }));
    for (const { call, which, amount, waitMs } of steps) {
      nowMs += waitMs;
      await scripts[kind].renew(
        sides[1].orgId,
        sides[1].holds.map(({ requestId }) => requestId),
      );
      const meters = [
        { scopeId: `k${which % 2}`, rpm: 4, concurrency: 3 },
        { scopeId: 'team', tpm: 150, budget: budget(600n, BigInt(which)) },
      ];
      const results = [];
      for (const { counters, reserve, holds } of sides) {
        const hold = holds[which % holds.length];
        if (call === 'reserve') holds.push(await reserve(meters, amount, [BigInt(2 * amount), BigInt(amount)]));
        else if (hold) await counters[call](hold, used(amount, BigInt(amount + 20)));
        results.push([holds.at(-1)?.granted, holds.at(-1)?.readings]);
      }
      expect(results[1]).toEqual(results[0]);
      seen.add(results[0][0]);
    }
  });
  await fc.assert(property, { seed: 4, numRuns: 60 });
  expect(seen).toEqual(new Set([0, 1, undefined]));
});

describe.each(servers)('in %s alone', (kind) => {
  const key = { scopeId: 'k', rpm: 10, tpm: 1000, concurrency: 5, budget: budget(1000n) };
  const admitted = (ageMs = 0) => ({ ageMs, tokens: 100, windows: ['k'] });
  /** Its prompt costs 5. */
  const running = { meters: [key], costMicros: 100n, aheadMicros: 95n };
  const withFloor = (micros: bigint) => ({ ...key, budget: budget(1000n, micros) });

  test("a dead picker's holds lapse and a live one's do not", async () => {
    const { reserve, read, orgId } = setUp(kind);
    const [live] = [await reserve([key], 0, [10n]), await reserve([key], 0, [20n])];
    nowMs += 20_000;
    await scripts[kind].renew(orgId, [live.requestId]);
    nowMs += 11_000;
    expect(await read(key)).toMatchObject({ running: 1, usedMicros: 10n });
  });

  test('restoring counts what was missed once, and for the rest of its own minute', async () => {
    const { counters, reserve, read, orgId } = setUp(kind);
    const known = await reserve([key], 100, [100n]);
    await counters.settle(known, used(7, 7n));
    const entries = [
      { requestId: known.requestId, admitted: admitted(), used: used(7, 7n) },
      { requestId: 'missed', admitted: admitted(40_000), used: used(20, 20n) },
      { requestId: 'too old', admitted: admitted(62_000), used: used(300, 300n) },
    ];
    for (let i = 0; i < 2; i++) await counters.restore(orgId, entries);
    expect(await read(key)).toMatchObject({ requests: 2, tokens: 27, running: 0, usedMicros: 7n });
    nowMs += 22_000;
    expect(await read(key)).toMatchObject({ requests: 1, tokens: 7 });
  });

  test.each(['admitted', 'settled'])(
    'two pickers restore one request, and the one that %s it is first',
    async (first) => {
      const { counters, read, orgId } = setUp(kind);
      const halves = [{ admitted: admitted() }, { used: used(8, 8n) }];
      for (const half of first === 'admitted' ? halves : halves.toReversed())
        await counters.restore(orgId, [{ requestId: 'r', ...half }]);
      expect(await read(withFloor(8n))).toMatchObject({ requests: 1, tokens: 8, running: 0, usedMicros: 8n });
    },
  );

  test('what was spent during an outage is counted beside the reservations that are still open', async () => {
    const { counters, reserve, read, orgId } = setUp(kind);
    const before = await reserve([key], 100, [100n]);
    const entries = [before.requestId, 'during'].map((requestId) => ({ requestId, admitted: admitted(), running }));
    for (let i = 0; i < 2; i++) await counters.restore(orgId, entries);
    expect(await read(withFloor(60n + 5n + 5n))).toMatchObject({ requests: 2, running: 2, usedMicros: 260n });
    for (const { requestId } of entries) await counters.settle({ orgId, requestId }, used(30, 30n));
    expect(await read(withFloor(120n))).toMatchObject({ tokens: 60, running: 0, usedMicros: 120n });
  });

  test('a hold that lapsed during a long outage is opened again, and not counted as another request', async () => {
    const { counters, reserve, read, orgId } = setUp(kind);
    const long = await reserve([key], 100, [100n]);
    nowMs += 40_000;
    expect(await read(key)).toMatchObject({ running: 0, usedMicros: 0n });
    await counters.restore(orgId, [{ requestId: long.requestId, admitted: admitted(40_000), running }]);
    expect(await read(withFloor(5n))).toMatchObject({ requests: 1, tokens: 100, running: 1, usedMicros: 100n });
    await counters.settle(long, used(8, 8n));
    expect(await read(key)).toMatchObject({ requests: 1, tokens: 8, running: 0, usedMicros: 8n });
  });

  test('the claim of a refused request counts for nothing, whether it runs before or after Redis is told', async () => {
    const { counters, reserve, read, orgId } = setUp(kind);
    const before = await reserve([key], 100, [100n]);
    for (const requestId of [before.requestId, 'after'])
      await counters.settle({ orgId, requestId }, { ...used(0), isVoid: true });
    await counters.reserve({ requestId: 'after', orgId, meters: [key], tokens: 100, costsMicros: [100n] });
    expect(await read(key)).toEqual({ requests: 0, tokens: 0, running: 0, usedMicros: 0n, waitSeconds: 0 });
  });
});

test('places whose holds Redis has evicted are freed when they are needed, and no others', async () => {
  const { orgId, reserve } = setUp('Redis');
  const key = [{ scopeId: 'k', concurrency: 1 }];
  await reserve(key);
  expect(redis.call('del', `llmgw:{${orgId}}:holds`)).toBe('1');
  expect([(await reserve(key)).ok, (await reserve(key)).ok]).toEqual([true, false]);
});

test('every key expires, and every node of the cluster has some', () => {
  const withoutExpiry =
    "local n = 0 for _, key in ipairs(redis.call('KEYS', '*')) do if redis.call('PTTL', key) == -1 then n = n + 1 end end return n";
  for (const server of [redis, valkey, ...cluster.nodes]) {
    expect([Number(server.call('dbsize')) > 0, server.call('eval', withoutExpiry, '0')]).toEqual([true, '0']);
  }
});

test.each(servers)('in %s, guesses that go together close their holds, and undo no settlement', async (kind) => {
  const { counters, orgId, reserve, read } = setUp(kind);
  const key = { scopeId: 'k', concurrency: 5, tpm: 1000, budget: budget(1000n) };
  const holds = [await reserve([key], 50, [50n]), await reserve([key], 50, [50n]), await reserve([key], 50, [50n])];
  await counters.settle(holds[0], used(7, 7n));
  await counters.settleAll(
    orgId,
    holds.map(({ requestId }) => ({ requestId, used: used(50, 10n) })),
  );
  expect(await read(key)).toMatchObject({ running: 0, tokens: 107, usedMicros: 27n });
});
