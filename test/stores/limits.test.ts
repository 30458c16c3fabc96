import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { Admin, levelsOf, tally, verdictOf } from '../harness/admin.js';
import { Gateway } from '../harness/gateway.js';
import { Redis } from '../harness/redis.js';
import { json, ScriptedEngine, startStream, succeeds, tokenEvent } from '../harness/scripted-engine.js';
import { inParallel, StreamReader } from '../harness/streams.js';

/** Five tokens by the gateway's estimate. With its cap, it reserves the eight that the engine reports. */
const small = { messages: [{ content: 'x'.repeat(20) }], max_tokens: 3 };

describe.each(['memory', 'Redis'])('through Envoy, counting in %s', (kind) => {
  let [redis, engine, gateway, admin]: [Redis, ScriptedEngine, Gateway, Admin] = [];
  const chat = (key, fields = {}) => gateway.chat({ ...small, ...fields }, key.sending);
  const inTurn = (count: number, key, fields = {}) =>
    inParallel({ count, width: 1 }, () => verdictOf(chat(key, fields)));
  /** Each fits only once the last has settled. A picker waits 300 ms for that, so only a later refusal may be tried again. */
  async function expectEachInTurn(count: number, key, verdict: string, fields = {}) {
    const send = () => verdictOf(chat(key, fields));
    for (let i = 0, lastSentMs = Infinity; i < count; i++) {
      const sentMs = performance.now();
      const first = await send();
      if (first !== verdict && performance.now() - lastSentMs >= 300) await expect.poll(send).toBe(verdict);
      else expect(first).toBe(verdict);
      lastSentMs = sentMs;
    }
  }
  const me = async (key) => (await levelsOf(gateway, key))[0];

  beforeAll(async () => {
    engine = await ScriptedEngine.start();
    if (kind === 'Redis') redis = await Redis.start();
    const endpoints = [{ url: engine.url }];
    const models = [
      { name: 'm', endpoints },
      {
        name: 'priced',
        endpoints,
        budget_fallback: 'free',
        price: { input_per_million: 2, cached_per_million: 0.5, output_per_million: 10 },
      },
      { name: 'free', endpoints, price: 0 },
      { name: 'absent', profiles: [{ name: 'none', engine: 'sim' }], price: 0, fallbacks: ['m'] },
      { name: 'single', endpoints: [{ url: engine.url, max_concurrency: 1 }] },
    ];
    const config = { models, redis: { timeout: '3s' }, router: { admission: { target_waiting_per_replica: 0.5 } } };
    gateway = await Gateway.start(config, redis ? ['--redis', redis.url] : []);
    admin = new Admin(gateway.announced);
  });
  afterAll(() => Promise.all([gateway, engine, redis].map((part) => part?.stop())));
  beforeEach(() => engine.reset());

  test('forty simultaneous requests on a budget for two dispatch two', async () => {
    const key = await admin.createKey({ budget: 16 });
    const verdicts = await inParallel({ count: 40 }, () => verdictOf(chat(key)));
    expect([tally(verdicts), engine.received.length]).toEqual([{ served: 2, budget_exceeded: 38 }, 2]);
  });

  test("ten keys under one team share the team's limit, and a refusal costs the key nothing", async () => {
    const keys = await inParallel({ count: 10 }, (i) => admin.createKey({ rpm: 100 }, `acme/shared/p${i}`));
    await admin.setLimits('acme/shared', { rpm: 15 });
    const verdicts = await inParallel({ count: 50 }, (i) => verdictOf(chat(keys[i % 10])));
    expect(tally(verdicts)).toEqual({ served: 15, rate_limit_exceeded: 35 });
    expect((await Promise.all(keys.map(me))).reduce((sum, { rpm }) => sum + rpm.used, 0)).toBe(15);

    const refused = await chat(keys[0]);
    expect((await refused.json()).error.message).toBe(
      'The team `shared` has reached its limit of 15 requests a minute.',
    );
    expect(Object.fromEntries(refused.headers)).toMatchObject({
      'x-ratelimit-limit-requests': '15',
      'x-ratelimit-remaining-requests': '0',
    });
    expect(Number(refused.headers.get('retry-after'))).toBeGreaterThan(1);
  });

  test.each([[{ tpm: 300 }], [{ budget: 300 }]])(
    '"hi" with no output cap is admitted under %j, again and again',
    async (limit) => {
      const fields = { messages: [{ content: 'hi' }], max_tokens: undefined };
      await expectEachInTurn(10, await admin.createKey(limit), 'served', fields);
    },
  );

  test.each([
    [{ tpm: 300 }, { max_tokens: 400 }],
    [{ tpm: 300 }, { max_tokens: 100, n: 4 }],
    [{ tpm: 300 }, { max_tokens: 1, max_completion_tokens: '400' }],
    [{ budget: 300 }, { messages: [{ content: 'x'.repeat(2000) }], max_tokens: undefined }],
  ])('under %j, a request that can never fit is told so: %#', async (limit, fields) => {
    const reply = await chat(await admin.createKey(limit), fields);
    expect([reply.status, reply.headers.get('x-should-retry'), reply.headers.has('retry-after')]).toEqual([
      429,
      'false',
      true,
    ]);
    expect((await reply.json()).error.message).toContain('can never fit');
  });

  test('a budget of 0 refuses a paid model even for an empty prompt without a cap', async () => {
    expect(await verdictOf(chat(await admin.createKey({ budget: 0 }), { messages: [], max_tokens: undefined }))).toBe(
      'budget_exceeded',
    );
  });

  test('a large inline image reserves its allowance, not its bytes', async () => {
    const content = [{ image_url: { url: `data:image/png;base64,${'A'.repeat(2e6)}` } }];
    expect(await verdictOf(chat(await admin.createKey({ tpm: 2000 }), { messages: [{ content }] }))).toBe('served');
  });

  test("a client's next request is not refused for what its last one reserved and did not use", async () => {
    const key = await admin.createKey({ tpm: 1000, budget: 1000, concurrency: 1 });
    await expectEachInTurn(5, key, 'served', { max_tokens: 900 });
    await expect
      .poll(() => me(key))
      .toMatchObject({ tpm: { used: 40 }, budget: { remaining: 960 }, concurrency: { used: 0 } });
  });

  test('a stream holds its place until its client leaves, and then pays for the prompt and about what it got', async () => {
    const key = await admin.createKey({ concurrency: 1, budget: 10_000 });
    engine.script = (response) => startStream(response).write(tokenEvent.repeat(21));
    const stream = await new StreamReader(await chat(key, { stream: true, max_tokens: 500 })).readEvents(21);
    expect([await verdictOf(chat(key)), (await me(key)).budget.remaining]).toEqual([
      'concurrency_limit_exceeded',
      10_000 - 505,
    ]);
    await stream.leave();
    await expect.poll(() => me(key)).toMatchObject({ concurrency: { used: 0 }, budget: { remaining: 10_000 - 25 } });
    await expect
      .poll(() => admin.usage({ key: key.id }))
      .toMatchObject({ requests: 1, estimated_requests: 1, prompt_tokens: 5, completion_tokens: 20 });
  });

  test.each([
    [{ max_tokens: '1' }, 498],
    [{ max_tokens: 1, max_completion_tokens: -1 }, 498],
    [{ max_tokens: '900' }, 900],
  ])('%j, a cap that an engine may ignore, reserves no less than no cap', async (fields, output) => {
    const key = await admin.createKey({ budget: 2000 });
    engine.script = (response) => startStream(response).write(tokenEvent);
    const stream = await new StreamReader(await chat(key, { stream: true, ...fields })).readEvents(1);
    const { budget } = await me(key);
    await stream.leave();
    expect(budget.remaining).toBe(2000 - 5 - output);
  });

  test('a request that an engine fails costs nothing and has its row', async () => {
    const key = await admin.createKey({ budget: 8 });
    engine.script = json(400, { error: { message: 'no', code: 'bad' } });
    await expectEachInTurn(3, key, 'bad');
    await expect.poll(() => admin.usage({ key: key.id })).toMatchObject({ requests: 3, units: 0 });
  });

  test('a request that leaves the queue gives back all it held, and one whose key is revoked there is refused', async () => {
    const [key, other] = [await admin.createKey({ budget: 100, concurrency: 5 }), await admin.createKey()];
    let finish;
    engine.script = (response, request) => (finish = () => succeeds(response, request));
    const running = verdictOf(chat(other, { model: 'single' }));
    await expect.poll(() => engine.received.length).toBe(1);
    const leaving = new AbortController();
    gateway.chat({ ...small, model: 'single' }, { ...key.sending, signal: leaving.signal }).catch(() => {});
    await expect.poll(() => me(key)).toMatchObject({ budget: { remaining: 92 }, concurrency: { used: 1 } });
    leaving.abort();
    await expect.poll(() => me(key)).toMatchObject({ budget: { remaining: 100 }, concurrency: { used: 0 } });

    const waiting = verdictOf(chat(key, { model: 'single' }));
    await expect.poll(() => gateway.metric('llmgw_admission_queue_depth')).toBe(1);
    await admin.call('POST', `/keys/${key.id}/revoke`);
    finish();
    expect([await running, await waiting, engine.received.length]).toEqual(['served', 'invalid_api_key', 1]);
    await expect.poll(() => gateway.metric('llmgw_endpoint_inflight')).toBe(0);
  });

  test('cached tokens have their price, and a spent budget falls back to a free model that the key may use', async () => {
    engine.script = json(200, {
      usage: { prompt_tokens: 100, completion_tokens: 3, prompt_tokens_details: { cached_tokens: 80 } },
    });
    const key = await admin.createKey({ budget: 0.00012 });
    const servedBy = async () => (await chat(key, { model: 'priced' })).headers.get('x-llmgw-served-model');
    expect(await servedBy()).toBe('priced');
    await expect.poll(() => admin.usage({ key: key.id })).toMatchObject({ cached_tokens: 80, units: 0.00011 });
    expect([await servedBy(), await verdictOf(chat(key, { model: 'free' }))]).toEqual(['free', 'served']);
    await expect
      .poll(async () =>
        (await admin.usage({ key: key.id, by: 'requested_model,model' })).rows.map(
          (row) => `${row.requested_model} ${row.model} ${row.units}`,
        ),
      )
      .toEqual(['free free 0', 'priced free 0', 'priced priced 0.00011']);

    await admin.call('PATCH', `/keys/${key.id}`, { set: { models: ['priced'] } });
    expect(await verdictOf(chat(key, { model: 'priced' }))).toBe('budget_exceeded');
  });

  test("a free model's paid fallback is no way round a budget", async () => {
    expect(await inTurn(2, await admin.createKey({ budget: 8 }), { model: 'absent' })).toEqual([
      'served',
      'no_endpoint',
    ]);
  });

  test('a budget that is set in mid-period counts what was spent before, and a rotation does not reset it', async () => {
    const key = await admin.createKey({}, 'late/team/project');
    await inTurn(3, key);
    await expect.poll(async () => (await me(key)).spend.month).toBe(24);
    await admin.setLimits('late', { budget: 32 });
    const { key: secret } = await admin.call('POST', `/keys/${key.id}/rotate`, {});
    expect(await inTurn(2, { sending: { headers: { authorization: `Bearer ${secret}` } } })).toEqual([
      'served',
      'budget_exceeded',
    ]);
  });
});
