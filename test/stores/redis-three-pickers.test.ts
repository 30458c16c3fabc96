import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { type Admin, levelsOf, tally, verdictOf } from '../harness/admin.js';
import { ByHand } from '../harness/by-hand.js';
import { Postgres } from '../harness/postgres.js';
import { Redis } from '../harness/redis.js';
import { ScriptedEngine, succeeds } from '../harness/scripted-engine.js';
import { inParallel } from '../harness/streams.js';

let postgres: Postgres, engine: ScriptedEngine;
beforeAll(async () => void ([postgres, engine] = await Promise.all([Postgres.start(), ScriptedEngine.start()])));
afterAll(() => Promise.all([postgres?.stop(), engine?.stop()]));

/** Each request reserves and uses eight tokens, so each of these allows twelve. */
const limits = { rpm: { rpm: 12 }, tpm: { tpm: 96 }, concurrency: { concurrency: 12 }, budget: { budget: 96 } };
const each = <Value>(value: Value) => ({ rpm: value, tpm: value, concurrency: value, budget: value });

describe.each(['share', 'deny'])('three pickers with `on_outage: %s`', (on_outage) => {
  let redis: Redis, stack: ByHand, admin: Admin;
  /** The replies that the engine holds back. */
  let held: (() => void)[] = [];
  let replies: Promise<string>[] = [];

  beforeAll(async () => {
    redis = await Redis.start();
    const endpoints = [{ url: engine.url, max_concurrency: 1000 }];
    const price = { input_per_million: 0, output_per_million: 1e6 };
    const models = [
      { name: 'm', endpoints },
      { name: 'free-prompts', endpoints, price },
    ];
    const store = { url: await postgres.createDatabase() };
    stack = await ByHand.prepare({ models, store, redis: { url: redis.url, timeout: '3s', on_outage } }, 3);
    admin = await stack.startAll();
  }, 120_000);
  afterAll(() => Promise.all([stack?.stop(), redis?.stop()]));
  beforeEach(async () => {
    engine.reset();
    const key = await admin.createKey();
    await expect
      .poll(async () => (await verdictOf(stack.chat({}, key.sending)), stack.metric('llmgw_cache_decision_total')))
      .not.toContain(0);
    await allUp(1);
    engine.script = (response, request) => held.push(() => succeeds(response, request));
    return async () => (redis.signal('SIGCONT'), await finishAll());
  });

  const allUp = (value: number) => expect.poll(() => stack.metric('llmgw_redis_up')).toEqual([value, value, value]);
  const me = async (key) => (await levelsOf(stack, key))[0];

  async function finishAll(): Promise<void> {
    for (const finish of held) finish();
    await Promise.all(replies);
    [held, replies] = [[], []];
  }

  /** Sends these at once. Those that are admitted go on running. */
  async function send(count: number, key): Promise<Record<string, number>> {
    const [before, refused] = [held.length, [] as string[]];
    const sent = Array.from({ length: count }, () => verdictOf(stack.chat({ ...key.fields }, key.sending)));
    for (const reply of sent) void reply.then((verdict) => refused.push(verdict));
    replies.push(...sent);
    await expect.poll(() => held.length - before + refused.length).toBe(count);
    return { admitted: held.length - before, ...tally(refused) };
  }

  /** How many the key is allowed. Envoy passes over a picker that is slow, so reaching them all can take some rounds. */
  async function exhaust(key, expected: number): Promise<number> {
    let admitted = 0;
    await expect.poll(async () => (admitted += (await send(15, key)).admitted)).toBeGreaterThanOrEqual(expected);
    return admitted + (await send(15, key)).admitted;
  }

  async function makeKeys({ budget = limits.budget, model = 'm' } = {}) {
    const keys = [];
    for (const [name, limit] of Object.entries({ ...limits, budget }))
      keys.push({ name, fields: { model }, ...(await admin.createKey(limit)) });
    const expectAllowed = async (expected: number) => {
      const admitted: Record<string, number> = {};
      for (const key of keys) admitted[key.name] = await exhaust(key, expected);
      expect(admitted).toEqual(each(expected));
    };
    return { keys, expectAllowed };
  }

  /** Each picker finds out by a call of its own, here for a key that no test counts. */
  async function freeze(): Promise<void> {
    const key = await admin.createKey({ rpm: 1000 });
    redis.signal('SIGSTOP');
    await expect
      .poll(async () => (await inParallel({ count: 6 }, () => me(key)), stack.metric('llmgw_redis_up')))
      .toEqual([0, 0, 0]);
    expect((await me(key)).rpm).toEqual({ limit: 1000, used: on_outage === 'share' ? 0 : null });
  }

  async function thaw(): Promise<void> {
    redis.signal('SIGCONT');
    await allUp(1);
  }

  test('a limit of twelve admits twelve in all', async () => {
    const { expectAllowed } = await makeKeys();
    await expectAllowed(12);
  });

  if (on_outage === 'share')
    test('with Redis frozen each admits a third, and the thaw admits no more', async () => {
      // A share is of what is left, which would shrink at any moment as control stores the cost of the running prompts.
      const { keys, expectAllowed } = await makeKeys({ model: 'free-prompts', budget: { budget: 36 } });
      await freeze();
      await expectAllowed(12);
      expect((await (await stack.chat({}, keys[0].sending)).json()).error.message).toContain(
        "4 requests a minute (one picker's share of 12, until Redis is back)",
      );
      await thaw();
      await expectAllowed(0);
    });

  if (on_outage === 'share')
    test('what ended during a freeze and what still runs after it are each counted once', async () => {
      const key = await admin.createKey({ rpm: 90, tpm: 900, concurrency: 90, budget: 900 });
      const shows = (requests: number, running: number) =>
        expect
          .poll(() => me(key))
          .toMatchObject({
            rpm: { used: requests },
            tpm: { used: requests * 8 },
            concurrency: { used: running },
            budget: { remaining: 900 - requests * 8 },
          });
      await send(9, key);
      redis.signal('SIGSTOP');
      // These wait for Redis in vain, and their claims run on the thaw.
      expect(await send(9, key)).toEqual({ admitted: 9 });
      await freeze();
      expect(await send(9, key)).toEqual({ admitted: 9 });
      // A third of each kind ends.
      for (const [i, finish] of held.entries()) if (i % 3 === 0) finish();
      held = held.filter((_, i) => i % 3 !== 0);
      await expect.poll(() => admin.usage({ key: key.id })).toMatchObject({ requests: 27, completion_tokens: 27 });
      await thaw();
      await shows(27, 18);
      await finishAll();
      await shows(27, 0);
    });

  if (on_outage === 'deny')
    test('with Redis frozen limited keys get 503, which costs them nothing afterwards', async () => {
      const [{ keys, expectAllowed }, unlimited] = [await makeKeys(), await admin.createKey()];
      for (const key of keys) expect(await send(5, key)).toEqual({ admitted: 5 });
      redis.signal('SIGSTOP');
      const refused = await Promise.all(keys.map((key) => send(6, key)));
      expect(refused).toEqual(keys.map(() => ({ admitted: 0, limits_unavailable: 6 })));
      expect(await send(3, unlimited)).toEqual({ admitted: 3 });
      await thaw();
      await expectAllowed(7);
    });

  if (on_outage === 'share')
    test('a share stays a third just after a picker has gone, and without control', async () => {
      const [first, second] = [await admin.createKey(limits.rpm), await admin.createKey(limits.rpm)];
      await freeze();
      await stack.kill('picker-2');
      // This returns once the two have the change, and so the new count of pickers.
      await admin.createKey();
      expect(await exhaust(first, 8)).toBe(8);
      await stack.kill('control');
      expect(await exhaust(second, 8)).toBe(8);
    });
});
