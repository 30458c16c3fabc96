import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { RedisScript } from '../../picker/access/counters/redis.js';
import { forThisTest } from '../harness/lifetime.js';
import { Redis } from '../harness/redis.js';
import { RedisCluster, RedisSentinels } from '../harness/redis-groups.js';

/** Each gives a URL, and the server that the probes go to. */
const layouts = {
  async standalone() {
    const redis = await forThisTest(Redis.start());
    return { url: redis.url, redis };
  },
  async sentinels() {
    const { url, master } = await forThisTest(RedisSentinels.start());
    return { url, redis: master };
  },
  async cluster() {
    const cluster = await forThisTest(RedisCluster.start());
    return { url: cluster.url, redis: cluster.masterOf('all') };
  },
};

async function connected(layout: keyof typeof layouts, timeoutMs: number) {
  const { url, redis } = await layouts[layout]();
  const [script, reconnected] = [new RedisScript({ url, timeoutMs }), vi.fn()];
  onTestFinished(() => script.close());
  await script.check();
  await script.probe('all');
  script.onNewConnection(reconnected);
  return { redis, script, reconnected };
}

describe.each(['standalone', 'sentinels', 'cluster'] as const)('%s', (layout) => {
  test('a picker that stalls with a call open reads the reply afterwards, and keeps its connection', async () => {
    const { script, reconnected } = await connected(layout, 3000);
    const reply = script.probe('all');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 7000);
    expect([await reply, await script.probe('all')]).toEqual(['OK', 'OK']);
    expect(reconnected).not.toHaveBeenCalled();
  });

  test('a connection on which Redis has stopped answering is replaced', async () => {
    const { redis, script, reconnected } = await connected(layout, 50_000);
    redis.signal('SIGSTOP');
    const failure = await script.probe('all').catch((error) => error);
    redis.signal('SIGCONT');
    expect(failure.message).toMatch(layout === 'cluster' ? /Connection is closed/ : /max retries/);
    await expect.poll(() => reconnected.mock.calls.length).toBe(1);
    expect(await script.probe('all')).toBe('OK');
  });
});

test('the client does not ask to be moved to a connection that nothing would watch', async () => {
  const { redis } = await connected('standalone', 3000);
  // This Redis does not know `CLIENT MAINT_NOTIFICATIONS`, and would count an error.
  expect(redis.call('INFO', 'errorstats')).not.toContain('errorstat_ERR');
});
