import { expect, test } from 'vitest';
import { hashApiKey } from '../../common/api-key.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { LightStream } from '../harness/light-client.js';
import { json, ScriptedEngine, startStream, tokenEvent } from '../harness/scripted-engine.js';
import { sendSignal } from '../harness/signal.js';
import { Sim } from '../harness/sim.js';
import { inParallel, StreamReader } from '../harness/streams.js';

/** One slot and no queue in the engine, which answers only when the test says so. Requests are known by their `user`. */
async function start({ admission = {}, endpoint = {}, keys = [], flags = ['--no-auth'] } = {}) {
  const engine = await forThisTest(ScriptedEngine.start());
  const held: (() => void)[] = [];
  engine.script = (response, request) => {
    const usage = { prompt_tokens: Math.round(request.body.length / 4), completion_tokens: 3 };
    held.push(() => json(200, { usage })(response, request));
  };
  const models = [{ name: 'm', endpoints: [{ url: engine.url, max_concurrency: 1, ...endpoint }] }];
  const router = { admission: { target_waiting_per_replica: 0.5, starvation_limit: '1h', ...admission } };
  const gateway = await forThisTest(Gateway.start({ keys, router, models }, flags));

  const depth = (labels = {}) => gateway.metric('llmgw_admission_queue_depth', labels);
  const accountedFor = async () =>
    engine.received.length + (await depth()) + (await gateway.metric('llmgw_admission_rejected_total'));
  /** Resolves once the gateway has dispatched, queued or refused it. */
  const send = async (user: string, headers = {}, { signal, ...fields } = {}) => {
    const before = await accountedFor();
    const reply = gateway.chat({ user, ...fields }, { headers, signal });
    reply.catch(() => {});
    await expect.poll(accountedFor).toBe(before + 1);
    return { reply };
  };
  const serveInOrder = async (count: number) => {
    for (let i = 0; i < count; i++) {
      await expect.poll(() => held.length).toBe(i + 1);
      held[i]();
    }
    return engine.received.map(({ body }) => JSON.parse(body).user);
  };
  return { engine, gateway, depth, send, serveInOrder };
}

const band = (name: string, tenant = 't') => ({ 'x-llmgw-band': name, 'x-llmgw-tenant': tenant });
const errorOf = async ({ reply }) => {
  const response = await reply;
  return [response.status, (await response.json()).error.code, response.headers.has('retry-after')];
};

test('requests leave the queue by band, and within a band by turns between tenants', async () => {
  const { gateway, depth, send, serveInOrder } = await start();
  // The engine reports what was estimated, so that the order does not depend on when a charge is corrected.
  const large = { prompt: 'x'.repeat(8000), max_tokens: 3 };
  await send('running', band('bronze'));
  const { reply } = await send('bronze', band('bronze'));
  for (const user of ['a1', 'a2', 'a3']) await send(user, band('gold', 'a'), large);
  await send('b1', band('gold', 'b'), large);
  await send('default');
  await send('platinum', band('platinum'));
  expect([await depth({ band: 'gold', model: 'm' }), await depth({ band: 'silver' })]).toEqual([4, 1]);

  expect(await serveInOrder(8)).toEqual(['running', 'platinum', 'a1', 'b1', 'a2', 'a3', 'default', 'bronze']);
  const record = await gateway.recordOf(await reply);
  expect(record).toMatchObject({ band: 'bronze', queue_ms: Number((await reply).headers.get('x-llmgw-queue-ms')) });
  expect(record?.queue_ms).toBeGreaterThan(0);
  expect(await gateway.metric('llmgw_admission_wait_seconds_count')).toBe(8);
});

test("with keys, the band is the key's, and no header or field can raise it", async () => {
  const keys = ['bronze', 'gold'].map((name) => ({ name, sha256: hashApiKey(name), band: name }));
  const { engine, send, serveInOrder } = await start({ keys, flags: [], endpoint: { priority_scheduling: true } });
  await send('running');
  await send('pushy', { authorization: 'Bearer bronze', ...band('platinum') }, { priority: -1 });
  await send('gold', { authorization: 'Bearer gold' });
  expect(await serveInOrder(3)).toEqual(['running', 'gold', 'pushy']);
  expect(engine.received.map(({ body }) => JSON.parse(body).priority)).toEqual([200, 100, 300]);
});

test('SGLang is given the band the other way up', async () => {
  const { engine, send, serveInOrder } = await start({ endpoint: { engine: 'sglang', priority_scheduling: true } });
  await send('one', band('platinum'));
  await serveInOrder(1);
  expect(JSON.parse(engine.received[0].body).priority).toBe(400);
});

test('a request that is refused, displaced, expired or abandoned is answered, counted, and reaches no engine', async () => {
  const bands = [
    { name: 'low', priority: 0 },
    { name: 'high', priority: 1 },
    { name: 'hasty', priority: 2, queue_ttl: '200ms' },
  ];
  const { gateway, depth, send, serveInOrder } = await start({ admission: { bands, queue_capacity: 2 } });
  const leaving = new AbortController();
  await send('running');
  await send('leaves', band('low'), { signal: leaving.signal });
  const displaced = await send('displaced', band('low'));
  expect(await errorOf(await send('full', band('low')))).toEqual([503, 'queue_full', true]);
  await send('high', band('high'));
  expect(await errorOf(displaced)).toEqual([503, 'queue_full', true]);
  leaving.abort();
  await expect.poll(depth).toBe(1);
  expect(await errorOf(await send('expires', band('hasty')))).toEqual([504, 'queue_timeout', false]);
  expect(await errorOf({ reply: gateway.chat({}, { headers: band('hihg') }) })).toEqual([400, 'unknown_band', false]);

  expect(await serveInOrder(2)).toEqual(['running', 'high']);
  for (const reason of ['full', 'displaced', 'client_gone', 'ttl']) {
    expect(await gateway.metric('llmgw_admission_rejected_total', { reason }), reason).toBe(1);
  }
});

test("20 MB bodies are bounded in the queue, and cannot hold up another stream's tokens", async () => {
  const { engine, gateway, send } = await start({ admission: { queue_size: '45MB' } });
  let write = (text: string): unknown => text;
  engine.script = (response) => {
    startStream(response).write(tokenEvent);
    write = (text) => response.write(text);
  };
  const stream = await new StreamReader(await gateway.chat({ stream: true })).readEvents(1);
  const huge = { prompt: 'x'.repeat(20e6) };
  const leaving = new AbortController();
  for (const user of ['one', 'two']) await send(user, {}, { ...huge, signal: leaving.signal });
  expect(await errorOf(await send('three', {}, huge))).toEqual([503, 'queue_full', true]);
  expect(await gateway.metric('llmgw_admission_queue_bytes')).toBeLessThan(45e6);

  // The worst that a body can do to the picker is to stop it altogether.
  const { pid } = gateway.process('picker');
  sendSignal(pid, 'SIGSTOP');
  try {
    for (let event = 2; event <= 20; event++) await (write(tokenEvent), stream.readEvents(event));
  } finally {
    process.kill(pid, 'SIGCONT');
  }
  leaving.abort();
  await stream.leave();
  await expect.poll(() => gateway.metric('llmgw_admission_queue_bytes')).toBe(0);
});

test("a client's own names add no series to the metrics", async () => {
  const { engine, gateway } = await start();
  engine.reset();
  await inParallel({ count: 50, width: 5 }, async (i) => {
    const headers = { 'x-llmgw-tenant': `made-up-${i}`, 'x-session-id': `made-up-${i}` };
    await (await gateway.chat({ user: `made-up-${i}` }, { headers })).text();
    await gateway.recordOf(await gateway.chat({ model: `made-up-${i}` }));
  });
  expect(await gateway.metricsText()).not.toContain('made-up');
});

test('Envoy reports the first token of a long prefill, which lets the next one in', async () => {
  // At this speed the picker's own clock would wait for an hour.
  const { engine, gateway, send } = await start({ endpoint: { max_concurrency: 8, prefill_tokens_per_sec: 1 } });
  const streams = [];
  engine.script = (response) => streams.push(startStream(response));
  const long = { stream: true, messages: [{ content: 'x'.repeat(8000) }] };
  const first = await send('first', band('bronze'), long);
  const second = await send('second', band('bronze'), { ...long, messages: [{ content: 'y'.repeat(8000) }] });
  await first.reply;
  expect([engine.received.length, await gateway.metric('llmgw_endpoint_prefill_tokens')]).toEqual([1, 2000]);

  streams[0].write(tokenEvent);
  await second.reply;
  expect(await gateway.metric('llmgw_endpoint_inflight')).toBe(2);
  for (const stream of streams) stream.end();
});

test('in a flood of 500 bronze streams, platinum goes straight to a free slot', { timeout: 120_000 }, async () => {
  const sims = await inParallel({ count: 2 }, () => forThisTest(Sim.start({ slots: 16, 'token-ms': 200 })));
  const endpoints = sims.map(({ url }) => ({ url, max_concurrency: 16 }));
  const router = { admission: { default_band: 'bronze', queue_ttl: '50m', starvation_limit: '100ms' } };
  const keys = [{ name: 'chat', sha256: hashApiKey('sk-chat'), band: 'platinum' }];
  const gateway = await forThisTest(Gateway.start({ keys, router, models: [{ name: 'm', endpoints }] }));
  const platinum = async () =>
    (await gateway.chat({ stream: true, max_tokens: 1 }, { headers: { authorization: 'Bearer sk-chat' } })).text();
  await platinum();

  // None of these ends during the test, so platinum can have no slot that was not kept for it.
  const bronze = Array.from({ length: 500 }, () => new LightStream(gateway, { max_tokens: 10_000 }));
  const total = async () =>
    (await gateway.metric('llmgw_admission_queue_depth')) + (await gateway.metric('llmgw_endpoint_inflight'));
  await expect.poll(total).toBe(500);
  for (let i = 0; i < 10; i++) expect(await platinum()).toContain('[DONE]');

  expect(await gateway.metric('llmgw_endpoint_inflight')).toBeGreaterThanOrEqual(0.85 * 32);
  for (const sim of sims) expect((await sim.stats()).waiting).toBe(0);
  for (const stream of bronze) stream.leave();
  await expect.poll(total).toBe(0);
});
