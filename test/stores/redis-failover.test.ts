// Three pickers' counters, in this process, on real sentinels and a real cluster.
import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { systemClock as clock } from '../../common/clock.js';
import { MemoryCounters } from '../../picker/access/counters/memory.js';
import { RedisScript } from '../../picker/access/counters/redis.js';
import { SharedCounters } from '../../picker/access/counters/shared.js';
import { forThisTest } from '../harness/lifetime.js';
import { Redis } from '../harness/redis.js';
import { RedisCluster, RedisSentinels } from '../harness/redis-groups.js';
import { inParallel } from '../harness/streams.js';

const timeoutMs = 3000;
const limit = 30;

async function startPickers(url: string, onOutage: 'share' | 'deny' = 'share') {
  const pickers = await inParallel({ count: 3 }, async () => {
    const logged: string[] = [];
    const log = pino({}, { write: (line) => logged.push(JSON.parse(line).msg) });
    const redis = new RedisScript({ url, timeoutMs });
    const local = new MemoryCounters(clock);
    const counters = new SharedCounters({ redis, local, onOutage, pickers: () => 3, clock, log });
    onTestFinished(() => counters.close());
    await counters.start();
    return { counters, logged };
  });
  const meters = [{ scopeId: 'k', rpm: limit, concurrency: 100 }];
  const reserve = (picker: number, orgId: string, costsMicros = [0n]) =>
    pickers[picker % 3].counters.reserve({
      requestId: randomUUID(),
      orgId,
      meters: meters.map((meter) => ({ ...meter, scopeId: orgId })),
      tokens: 1,
      costsMicros,
    });
  const up = () => pickers.map(({ counters }) => counters.isUp);
  const allUp = () => expect.poll(up).toEqual([true, true, true]);
  await allUp();
  return {
    up,
    allUp,
    /** How often each has logged the start and the end of an outage. */
    changes: () => pickers.map(({ logged }) => logged.filter((line) => /not answering|again/.test(line)).length),
    read: async (orgId: string) => (await reserve(0, orgId, []))?.readings[0],
    /** How many of these are granted. They never end. */
    async send(count: number, orgId: string, only?: number) {
      const sent = inParallel({ count }, (i) => reserve(only ?? i, orgId));
      // Timers fire in order however starved the process is, so this bound needs no allowance for that.
      const late = new Promise((resolve) => clock.after(timeoutMs + 500, () => clock.after(50, () => resolve('late'))));
      expect(await Promise.race([sent, late])).not.toBe('late');
      return (await sent).filter((verdict) => verdict?.granted !== undefined).length;
    },
  };
}

type Pickers = Awaited<ReturnType<typeof startPickers>>;

/** One picker alone may then take all that is left, which is more than its share. */
async function expectExact({ allUp, read, send }: Pickers, orgId: string, admitted: number): Promise<void> {
  await allUp();
  await expect.poll(() => read(orgId)).toMatchObject({ requests: admitted, running: admitted });
  expect([await send(limit, orgId, 0), await send(6, orgId)]).toEqual([limit - admitted, 0]);
}

const endings = { killed: (server: Redis) => server.kill(), frozen: (server: Redis) => server.signal('SIGSTOP') };

test.each(['killed', 'frozen'] as const)(
  'pickers follow the sentinels when the master is %s, and limits are exact again',
  async (how) => {
    const group = await forThisTest(RedisSentinels.start());
    await group.knowReplica();
    const pickers = await startPickers(group.url);
    expect(await pickers.send(6, 'o')).toBe(6);
    await endings[how](group.master);
    expect([await pickers.send(6, 'o'), pickers.up()]).toEqual([6, [false, false, false]]);
    await group.failOver();
    await expectExact(pickers, 'o', 12);
    expect(group.replica.call('hget', 'llmgw:{o}:window:o', 'requests')).toBe(`${limit}`);
  },
  120_000,
);

test.each(['killed', 'frozen'] as const)(
  'when a shard is %s, the others stay exact, no picker flaps, and all follow its replica',
  async (how) => {
    const cluster = await forThisTest(RedisCluster.start());
    const master = cluster.masterOf('o');
    const other = ['a', 'b', 'c'].find((orgId) => cluster.masterOf(orgId) !== master);
    const replica = await cluster.addReplica(master);
    const pickers = await startPickers(cluster.url);
    const before = pickers.changes();
    expect(await pickers.send(6, 'o')).toBe(6);
    await endings[how](master);
    expect(await pickers.send(6, 'o')).toBe(6);
    expect([await pickers.send(40, other, 0), await pickers.send(6, other)]).toEqual([limit, 0]);

    // The probes of several rounds each ask some node for the slots.
    const asked = () =>
      cluster.nodes
        .filter((node) => node !== master)
        .reduce(
          (sum, node) => sum + Number(/cluster\|slots:calls=(\d+)/.exec(node.call('info', 'commandstats'))?.[1] ?? 0),
          0,
        );
    const restore = vi.spyOn(RedisScript.prototype, 'restore');
    onTestFinished(() => restore.mockRestore());
    const askedBefore = asked();
    await expect
      .poll(asked, { interval: 200, timeout: 40_000 })
      .toBeGreaterThan(askedBefore + (how === 'killed' ? 20 : 3));
    // Each may tell the well shards its last minute when its connection ends, but not whenever a new one is refused.
    expect(restore.mock.calls.length).toBeLessThanOrEqual(3);
    expect([pickers.up(), pickers.changes()]).toEqual([[false, false, false], before.map((count) => count + 1)]);

    expect(replica.call('cluster', 'failover', 'takeover')).toBe('OK');
    await expectExact(pickers, 'o', 12);
  },
  120_000,
);

test('a slot that moves key by key keeps its counters, and no claim spoils the move', async () => {
  const cluster = await forThisTest(RedisCluster.start());
  const [slot, from] = [cluster.slotOf('o'), cluster.masterOf('o')];
  const to = cluster.nodes.find((node) => node !== from);
  const pickers = await startPickers(cluster.url);
  expect(await pickers.send(6, 'o')).toBe(6);

  const move = (...keys: string[]) =>
    from.call('migrate', '127.0.0.1', `${to.port}`, '', '0', '20000', 'keys', ...keys);
  to.call('cluster', 'setslot', slot, 'importing', from.call('cluster', 'myid'));
  from.call('cluster', 'setslot', slot, 'migrating', to.call('cluster', 'myid'));
  // The key that the script is sent by goes first, and leaves the window behind.
  expect(move('llmgw:{o}')).toBe('OK');
  expect([await pickers.send(6, 'o'), pickers.up()]).toEqual([6, [false, false, false]]);
  expect(move(...from.call('cluster', 'getkeysinslot', slot, '100').split('\n'))).toBe('OK');
  for (const node of [to, from])
    expect(node.call('cluster', 'setslot', slot, 'node', to.call('cluster', 'myid'))).toBe('OK');
  await expectExact(pickers, 'o', 12);
});

test('a move that ends within the timeout only delays a claim', async () => {
  const cluster = await forThisTest(RedisCluster.start());
  const [slot, from] = [cluster.slotOf('o'), cluster.masterOf('o')];
  const to = cluster.nodes.find((node) => node !== from);
  const script = new RedisScript({ url: cluster.url, timeoutMs: 50_000 });
  onTestFinished(() => script.close());
  await script.check();
  to.call('cluster', 'setslot', slot, 'importing', from.call('cluster', 'myid'));
  from.call('cluster', 'setslot', slot, 'migrating', to.call('cluster', 'myid'));
  const verdict = script.reserve({
    requestId: 'r',
    orgId: 'o',
    meters: [{ scopeId: 'k', rpm: 1 }],
    tokens: 0,
    costsMicros: [0n],
  });
  // More than the client would try by itself.
  await expect.poll(() => Number(/TRYAGAIN:count=(\d+)/.exec(to.call('info', 'errorstats'))?.[1])).toBeGreaterThan(6);
  for (const node of [to, from]) node.call('cluster', 'setslot', slot, 'node', to.call('cluster', 'myid'));
  expect((await verdict).granted).toBe(0);
});

test('a Redis that restarts empty gets back the last minute, though no request came while it was down', async () => {
  const redis = await forThisTest(Redis.start());
  const pickers = await startPickers(redis.url, 'deny');
  expect(await pickers.send(12, 'o')).toBe(12);
  await redis.restart();
  await expect.poll(() => redis.call('hget', 'llmgw:{o}:window:o', 'requests')).toBe('12');
  await expectExact(pickers, 'o', 12);
});

test.each(['killed', 'frozen'] as const)('idle pickers find that Redis is %s, and that it is back', async (how) => {
  const redis = await forThisTest(Redis.start());
  const pickers = await startPickers(redis.url);
  await endings[how](redis);
  await expect.poll(pickers.up).toEqual([false, false, false]);
  await redis.restart();
  await pickers.allUp();
});
