import { expect, onTestFinished, test, vi } from 'vitest';
import { RedisScript } from '../../picker/access/counters/redis.js';
import { Redis } from '../harness/redis.js';

async function connected(timeoutMs: number) {
  const redis = await Redis.start();
  onTestFinished(() => redis.stop());
  const [script, reconnected] = [new RedisScript({ url: redis.url, timeoutMs }), vi.fn()];
  onTestFinished(() => script.close());
  await script.check();
  script.onNewConnection(reconnected);
  return { redis, script, reconnected };
}

test('a picker that stalls with a call open reads the reply afterwards, and keeps its connection', async () => {
  const { script, reconnected } = await connected(3000);
  const reply = script.probe('all');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 7000);
  expect([await reply, await script.probe('all')]).toEqual(['OK', 'OK']);
  expect(reconnected).not.toHaveBeenCalled();
});

test('a connection on which Redis has stopped answering is replaced', async () => {
  const { redis, script, reconnected } = await connected(50_000);
  redis.signal('SIGSTOP');
  const failure = await script.probe('all').catch((error) => error);
  redis.signal('SIGCONT');
  expect(failure.message).toMatch(/max retries/);
  await expect.poll(() => reconnected.mock.calls.length).toBe(1);
  expect(await script.probe('all')).toBe('OK');
});

test('the client does not ask to be moved to a connection that nothing would watch', async () => {
  const { redis } = await connected(3000);
  // This Redis does not know `CLIENT MAINT_NOTIFICATIONS`, and would count an error.
  expect(redis.call('INFO', 'errorstats')).not.toContain('errorstat_ERR');
});
