import { mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { Admin, levelsOf, tally, verdictOf, withKey } from '../harness/admin.js';
import { ByHand } from '../harness/by-hand.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { Postgres } from '../harness/postgres.js';
import { Redis } from '../harness/redis.js';
import { json, ScriptedEngine } from '../harness/scripted-engine.js';
import { inParallel } from '../harness/streams.js';

let postgres: Postgres;
let engine: ScriptedEngine;
beforeAll(async () => void ([postgres, engine] = await Promise.all([Postgres.start(), ScriptedEngine.start()])));
afterAll(() => Promise.all([postgres.stop(), engine.stop()]));
beforeEach(() => engine.reset());

const models = () => [{ name: 'm', endpoints: [{ url: engine.url }] }];

/** Each request reserves and uses eight tokens. */
async function start({ withRedis = true, pickers = 1, redisOptions = {} } = {}) {
  const redis = withRedis ? await forThisTest(Redis.start()) : undefined;
  const config = {
    models: models(),
    store: { url: await postgres.createDatabase() },
    redis: { url: redis?.url, timeout: '1s', ...redisOptions },
  };
  const stack = await forThisTest(ByHand.prepare(config, pickers));
  const admin = await stack.startAll();
  const send = async (count: number, key, fields = {}) =>
    tally(await inParallel({ count, width: 1 }, () => verdictOf(stack.chat(fields, key.sending))));
  const me = async (key) => (await levelsOf(stack, key))?.[0];
  const restartPicker = async () => {
    await stack.kill('picker-0');
    await stack.startPicker();
    await expect.poll(async () => (await fetch(`${stack.url}/healthz`)).status).toBe(200);
  };
  return { redis, stack, admin, send, me, restartPicker };
}

test.each([true, false])(
  'no restart resets a budget (with Redis: %s)',
  async (withRedis) => {
    const { redis, stack, admin, send, me, restartPicker } = await start({ withRedis });
    const key = await admin.createKey({ budget: 800 });
    const restartRedis = async () => {
      await redis?.restart();
      await expect.poll(async () => (await me(key), redis?.call('dbsize'))).not.toBe('0');
    };
    const events = {
      picker: restartPicker,
      control: () => stack.kill('control').then(() => stack.startControl()),
      'Redis, empty': restartRedis,
      'nothing, but Redis saves': () => redis?.call('save'),
      'Redis, from an old save': restartRedis,
      'a picker that has lost its disk': async () => {
        await expect.poll(() => stack.metric('llmgw_usage_spool_bytes')).toEqual([0]);
        await stack.kill('picker-0');
        rmSync(stack.dataDirOf('picker-0'), { recursive: true });
        await restartPicker();
      },
      'nothing, but control goes down': () => stack.kill('control'),
      'picker and Redis, without control': () => restartPicker().then(restartRedis),
      'control, to take the spool': () => stack.startControl(),
    };

    let remaining = 800;
    for (const [name, happen] of Object.entries(events)) {
      expect(await send(2, key)).toEqual({ served: 2 });
      remaining -= 16;
      await expect.poll(async () => (await me(key)).spend.month).toBe(800 - remaining);
      await happen();
      expect((await me(key)).budget.remaining, `after a restart of ${name}`).toBe(remaining);
    }
    await expect.poll(() => admin.usage()).toMatchObject({ requests: 18, units: 144 });
    expect(await send(90, key)).toEqual({ served: 82, budget_exceeded: 8 });
  },
  120_000,
);

test('with control and PostgreSQL down, a restarted picker and Envoy serve known keys, and their usage arrives later', async () => {
  const { stack, admin, send } = await start({ withRedis: false });
  const [key, revoked] = [await admin.createKey({ rpm: 3 }), await admin.createKey()];
  await admin.call('POST', `/keys/${revoked.id}/revoke`);
  await Promise.all([stack.kill('control', 'picker-0', 'envoy'), postgres.kill()]);
  await stack.startPicker();
  await stack.startEnvoy();
  expect([await send(4, key), await send(1, revoked)]).toEqual([
    { served: 3, rate_limit_exceeded: 1 },
    { invalid_api_key: 1 },
  ]);

  await expect(stack.startControl()).rejects.toThrow(
    /exited with 75:\ncannot reach the database at 127.0.0.1:\d+\/test_\d+: .*ECONNREFUSED.*\n$/,
  );
  await postgres.restart();
  await stack.startControl();
  await expect.poll(() => admin.usage()).toMatchObject({ requests: 3, units: 24 });
});

test('a picker that could not store a revocation does so when it stops, and keeps to it with control down', async () => {
  const { stack, admin, send, restartPicker } = await start({ withRedis: false });
  const [key, revoked] = [await admin.createKey(), await admin.createKey()];
  const [picker, file] = [stack.running.get('picker-0'), join(stack.dataDirOf('picker-0'), 'tenancy.jsonl')];
  // Root could write to a file whatever its mode, but not to a folder in its place.
  renameSync(file, `${file}.aside`);
  mkdirSync(file);
  const revocation = admin.send('POST', `/keys/${revoked.id}/revoke`).catch(() => 'unconfirmed');
  await picker.until(() => picker.stderr.includes('cannot keep the tenancy on disk'));
  await Promise.all([stack.kill('control'), revocation]);
  rmSync(file, { recursive: true });
  renameSync(`${file}.aside`, file);

  expect(await picker.stop()).toBe(0);
  await restartPicker();
  expect([await send(1, key), await send(1, revoked)]).toEqual([{ served: 1 }, { invalid_api_key: 1 }]);
});

test('while PostgreSQL is down, requests are served, the admin API says why it cannot help, and nothing is lost', async () => {
  const { admin, send } = await start({ withRedis: false });
  const key = await admin.createKey();
  await postgres.kill();
  expect(await send(20, key)).toEqual({ served: 20 });
  const { code, stderr } = await admin.ctl('keys', 'revoke', key.id);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^cannot reach the database at /)]);
  expect(stderr).not.toContain('s3cret');
  await postgres.restart();
  await expect.poll(() => admin.usage()).toMatchObject({ requests: 20, units: 160 });
});

test('`llmgw up` starts without its database if it has run before, and control joins when that returns', async () => {
  const first = await forThisTest(Gateway.start({ models: models() }, ['--database', await postgres.createDatabase()]));
  await postgres.kill();
  const second = await forThisTest(first.restart());
  expect(await verdictOf(second.chat({}, withKey(first.key)))).toBe('served');
  await postgres.restart();
  await expect.poll(() => new Admin(second.announced).usage(), { timeout: 40_000 }).toMatchObject({ requests: 1 });
});

test('a picker that has never reached control answers 503, not 401', async () => {
  const stack = await forThisTest(ByHand.prepare({ models: models() }));
  await stack.startPicker();
  await stack.startEnvoy();
  const reply = await stack.chat({}, withKey('sk-llmgw-unknown'));
  expect([reply.status, await verdictOf(reply)]).toEqual([503, 'keys_unavailable']);
});

test('a key is refused as soon as its revocation returns, on every picker, even just after control has restarted', async () => {
  const { stack, admin, send } = await start({ pickers: 2 });
  const keys = await inParallel({ count: 10 }, () => admin.createKey());
  await stack.kill('control');
  await stack.startControl();
  for (const key of keys) {
    expect((await admin.call('POST', `/keys/${key.id}/revoke`)).warnings).toEqual([]);
    expect(await send(4, key)).toEqual({ invalid_api_key: 4 });
  }

  const [key, valid] = [await admin.createKey(), await admin.createKey()];
  await stack.kill('picker-1');
  // The first waits for the picker in vain. The second no longer waits, and must still warn.
  for (let i = 0; i < 2; i++) {
    expect((await admin.ctl('keys', 'revoke', key.id)).stderr).toMatch(
      /^warning: the picker \S+ has not confirmed the change/,
    );
  }
  await stack.startPicker(1);
  await expect
    .poll(async () => (await send(1, valid), (await stack.metric('llmgw_cache_decision_total'))[1]))
    .toBeGreaterThan(0);
  expect(await send(20, key)).toEqual({ invalid_api_key: 20 });
});

test('three pickers allow one key 6,000 tokens a minute in all, and without Redis a third each', async () => {
  const { redis, stack, admin } = await start({ pickers: 3, redisOptions: { timeout: '3s' } });
  engine.script = json(200, { usage: { prompt_tokens: 5, completion_tokens: 95 } });
  const flood = async () => {
    const key = await admin.createKey({ tpm: 6000 });
    return tally(
      await inParallel({ count: 240, width: 12 }, () => verdictOf(stack.chat({ max_tokens: 95 }, key.sending))),
    );
  };
  expect(await flood()).toEqual({ served: 60, rate_limit_exceeded: 180 });
  await redis.kill();
  expect(await flood()).toEqual({ served: 60, rate_limit_exceeded: 180 });
  expect(await stack.metric('llmgw_redis_up')).toEqual([0, 0, 0]);
});

test("a picker's share counts the tokens that were used, not those reserved, wherever Envoy reports them", async () => {
  const { redis, stack, admin, send, me } = await start({ pickers: 3, redisOptions: { timeout: '3s' } });
  await expect.poll(() => stack.metric('llmgw_peers')).toEqual([3, 3, 3]);
  engine.script = json(200, { usage: { prompt_tokens: 5, completion_tokens: 5 } });
  const key = await admin.createKey({ tpm: 60_000 });
  const generous = { max_tokens: 1895 };
  expect(await send(30, key, generous)).toEqual({ served: 30 });
  await redis.kill();
  // Whichever picker answers, it has corrected its ten.
  await expect
    .poll(async () => Math.max(...(await inParallel({ count: 6, width: 1 }, async () => (await me(key)).tpm.used))))
    .toBeLessThanOrEqual(300);
  expect(await send(9, key, generous)).toEqual({ served: 9 });
});

test('with neither Redis nor control, two pickers together keep within a budget, and call no request too large for it', async () => {
  const { redis, stack, admin, send } = await start({ pickers: 2 });
  const [key, unspent] = [await admin.createKey({ budget: 400 }), await admin.createKey({ budget: 1000 })];
  engine.script = json(200, { usage: { prompt_tokens: 5, completion_tokens: 0 } });
  await Promise.all([redis.kill(), stack.kill('control')]);
  const { served } = await send(160, key, { max_tokens: 1 });
  expect([served > 60, served <= 80]).toEqual([true, true]);
  const large = await stack.chat({ max_tokens: 600 }, unspent.sending);
  expect([large.status, large.headers.get('retry-after'), large.headers.has('x-should-retry')]).toEqual([
    429,
    '5',
    false,
  ]);
});

test('with Redis suspended, limits still hold, and what it runs late is charged once', async () => {
  const { redis, stack, admin, send, me } = await start();
  const key = await admin.createKey({ budget: 1000, rpm: 12, concurrency: 5 });
  await send(2, key, { max_tokens: 100 });
  await expect.poll(async () => (await me(key)).budget.remaining).toBe(984);

  redis.signal('SIGSTOP');
  expect(await send(12, key, { max_tokens: 100 })).toEqual({ served: 10, rate_limit_exceeded: 2 });
  expect(await stack.metric('llmgw_redis_up')).toEqual([0]);
  redis.signal('SIGCONT');
  await expect.poll(() => stack.metric('llmgw_redis_up')).toEqual([1]);
  // The first of the twelve waited for Redis, and its call ran on the thaw. It must not count twice.
  await expect
    .poll(() => me(key))
    .toMatchObject({ rpm: { used: 12 }, budget: { remaining: 1000 - 96 }, concurrency: { used: 0 } });
});

test('a wrong password for Redis stops the start, and the right one works', async () => {
  const redis = await forThisTest(Redis.start());
  redis.call('config', 'set', 'requirepass', 'right');
  const withPassword = (password: string) =>
    forThisTest(ByHand.prepare({ models: models(), redis: { url: redis.url.replace('//', `//:${password}@`) } }));
  await expect((await withPassword('wrong')).startPicker()).rejects.toThrow(
    /exited with 1:\nRedis refuses the picker \(WRONGPASS.*\n$/,
  );
  const stack = await withPassword('right');
  await stack.startPicker();
  expect(await stack.metric('llmgw_redis_up')).toEqual([1]);
});

test('`on_outage: deny` refuses limited keys with 503 while Redis is away, and no others', async () => {
  const { redis, admin, send } = await start({ redisOptions: { on_outage: 'deny' } });
  const [limited, unlimited] = [await admin.createKey({ rpm: 100 }), await admin.createKey()];
  await redis.kill();
  expect([await send(2, limited), await send(2, unlimited)]).toEqual([{ limits_unavailable: 2 }, { served: 2 }]);
  await redis.restart();
  await expect.poll(() => send(1, limited)).toEqual({ served: 1 });
});

test('a request with limits at all four levels makes one call to Redis before it is dispatched', async () => {
  const { redis, stack, admin } = await start();
  const limits = { rpm: 10, tpm: 1000, concurrency: 10, budget: 1000 };
  const key = await admin.createKey(limits, 'o/t/p');
  for (const path of ['o', 'o/t', 'o/t/p']) await admin.setLimits(path, limits);
  const atEngine = new Promise((resolve) => {
    engine.script = (response) => (resolve(redis.call('info', 'commandstats')), response.end('{}'));
  });
  await verdictOf(stack.chat({}, key.sending));
  const calls = async (command: string) =>
    Number(new RegExp(`cmdstat_${command}:calls=(\\d+)`).exec(await atEngine)?.[1] ?? 0);
  // The periodic renewal of holds may have run meanwhile. It adds to the sorted set once more, and is not on the request's path.
  const renewals = (await calls('zadd')) - 1;
  expect([(await calls('eval')) + (await calls('evalsha')) - renewals, await calls('sadd')]).toEqual([1, 4]);
});
