// Each picker has an Envoy of its own here, so every request goes to the picker that the test names.
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { json, ScriptedEngine, startStream, tokenEvent } from '../harness/scripted-engine.js';
import { sendSignal } from '../harness/signal.js';
import { inParallel, StreamReader } from '../harness/streams.js';
import { Stores, Trio } from '../harness/trio.js';

let stores: Stores, trio: Trio, urls: string[], engines: ScriptedEngine[];

beforeAll(async () => {
  [stores, engines] = await Promise.all([Stores.start(), inParallel({ count: 4 }, () => ScriptedEngine.start())]);
  // Its one slot is then known only from the leases.
  engines[0].metrics = undefined;
  const [first, ...others] = engines.map(({ url }) => ({ url }));
  const models = [
    { name: 'm', endpoints: [{ ...first, id: 'one', max_concurrency: 1, prefill_tokens_per_sec: 1 }] },
    { name: 'wide', endpoints: others },
    { name: 'brittle', endpoints: [{ ...first, id: 'brittle' }], fallbacks: ['spare'] },
    { name: 'spare', endpoints: [{ ...others[0], id: 'spare' }] },
  ];
  const admission = { target_waiting_per_replica: 0.5, starvation_limit: '1h' };
  const router = { admission, breaker: { failures: 3, open_for: '5m', max_open_for: '5m' } };
  trio = await Trio.start(stores, { router, models }, ['--no-auth']);
  urls = await trio.addEnvoys();
}, 180_000);
beforeEach(async () => {
  for (const engine of engines) engine.reset();
  await trio.whole();
});
// A coordinator may hear of a request's end a tick after its client, when the next test would be counting.
afterEach(() => expect.poll(() => trio.total('llmgw_endpoint_inflight')).toBe(0));
afterAll(async () => {
  await trio?.stop();
  await Promise.all([stores, ...engines].map((part) => part.stop()));
});

function chat(picker: number, fields: object, headers = {}, signal?: AbortSignal) {
  const body = JSON.stringify({ model: 'm', messages: [{ role: 'user', content: 'Hello' }], max_tokens: 3, ...fields });
  return fetch(`${urls[picker % 3]}/v1/chat/completions`, { method: 'POST', headers, body, signal });
}

/** The engine's one slot, which each request keeps until the test lets it go. Requests are known by their `user`. */
function oneSlot() {
  const [engine] = engines;
  const held: (() => void)[] = [];
  engine.script = (response, request) => {
    const usage = { prompt_tokens: Math.round(request.body.length / 4), completion_tokens: 3 };
    held.push(() => json(200, { usage })(response, request));
  };
  let sent = 0;
  return {
    async send(picker: number, user: string, band: string, { tenant = 't', ...fields } = {}) {
      const reply = chat(picker, { user, ...fields }, { 'x-llmgw-band': band, 'x-llmgw-tenant': tenant });
      const status = reply.then(({ status }) => status).catch(() => 0);
      const counts = async () => [held.length, await trio.total('llmgw_admission_queue_depth')];
      await expect.poll(counts).toEqual([1, sent++]);
      return { status };
    },
    async serve(count: number) {
      for (let i = 0; i < count; i++) {
        await expect.poll(() => held.length).toBe(i + 1);
        held[i]();
      }
      return engine.received.map(({ body }) => JSON.parse(body).user);
    },
  };
}

test('each model has one coordinator, which its fallback shares', async () => {
  for (const model of ['m', 'wide', 'brittle']) expect(await trio.total('llmgw_coordinator', { model })).toBe(1);
  expect(await trio.coordinator('spare')).toBe(await trio.coordinator('brittle'));
});

test("requests leave one queue by band and by tenants' turns, whichever picker took them", async () => {
  const { send, serve } = oneSlot();
  const large = { prompt: 'x'.repeat(8000) };
  await send(0, 'running', 'bronze');
  await send(0, 'bronze', 'bronze');
  for (const i of [0, 1, 2]) await send(i, `a${i}`, 'gold', { ...large, tenant: 'a' });
  await send(1, 'b', 'gold', { ...large, tenant: 'b' });
  await send(2, 'platinum', 'platinum');
  expect(await serve(7)).toEqual(['running', 'platinum', 'a0', 'b', 'a1', 'a2', 'bronze']);
});

test("a client that leaves another picker gives up its place in the coordinator's queue", async () => {
  const { send, serve } = oneSlot();
  const other = (await trio.coordinator()) + 1;
  await send(other, 'running', 'gold');
  const leave = new AbortController();
  chat(other, {}, {}, leave.signal).catch(() => {});
  await expect.poll(() => trio.total('llmgw_admission_queue_depth')).toBe(1);
  leave.abort();
  await expect.poll(() => trio.total('llmgw_admission_queue_depth')).toBe(0);
  expect(await serve(1)).toEqual(['running']);
});

test('a conversation stays on its warm replica as its turns go from picker to picker', async () => {
  for (let conversation = 0; conversation < 4; conversation++) {
    const seen = [];
    for (let turn = 0; turn < 3; turn++) {
      const messages = [{ role: 'user', content: `${conversation} ${'x'.repeat(8000 + 300 * turn)}` }];
      const { headers } = await chat(conversation + turn, { model: 'wide', messages });
      seen.push(`${headers.get('x-llmgw-replica')} ${headers.get('x-llmgw-cache-decision')}`);
    }
    const [replica] = seen[0].split(' ');
    expect(seen).toEqual([`${replica} miss_min_load`, `${replica} hit`, `${replica} hit`]);
  }
});

test('one failure on each of three pickers opens a breaker that takes three, for all of them', async () => {
  engines[0].script = json(500, { error: { message: 'broken' } });
  for (const picker of [0, 1, 2]) expect((await chat(picker, { model: 'brittle' })).status).toBe(500);
  await expect.poll(() => trio.total('llmgw_endpoint_state', { replica: 'brittle', state: 'open' })).toBe(1);
  for (const picker of [0, 1, 2])
    expect((await chat(picker, { model: 'brittle' })).headers.get('x-llmgw-replica')).toBe('spare');
});

test('the notice of a first token reaches the coordinator through another picker', async () => {
  let reply;
  engines[0].script = (response) => (reply = startStream(response));
  const messages = [{ role: 'user', content: 'y'.repeat(4000) }];
  const reader = new StreamReader(await chat((await trio.coordinator()) + 1, { stream: true, messages }));
  expect(await trio.total('llmgw_endpoint_prefill_tokens')).toBeGreaterThan(500);
  reply.write(tokenEvent);
  await expect.poll(() => trio.total('llmgw_endpoint_prefill_tokens')).toBe(0);
  expect(await trio.total('llmgw_endpoint_inflight')).toBe(1);
  await reader.leave();
});

test.each(['SIGSTOP', 'SIGKILL', 'SIGTERM'] as const)(
  "after the coordinator's %s, its successor has the queue in order, and the running request",
  async (signal) => {
    const { send, serve } = oneSlot();
    const coordinator = await trio.coordinator();
    const [a, b] = [(coordinator + 1) % 3, (coordinator + 2) % 3];
    const sent = [
      await send(a, 'running', 'bronze'),
      await send(a, 'bronze', 'bronze'),
      await send(b, 'silver', 'silver'),
      await send(a, 'platinum', 'platinum'),
    ];
    const pid = trio.pidOf(coordinator);
    if (signal === 'SIGSTOP') sendSignal(pid, signal);
    else await trio.restart(coordinator, signal);
    try {
      const among = signal === 'SIGSTOP' ? [a, b] : undefined;
      await expect.poll(() => trio.total('llmgw_admission_queue_depth', {}, among)).toBe(3);
      expect(await trio.total('llmgw_endpoint_inflight', {}, among)).toBe(1);
      expect(await serve(4)).toEqual(['running', 'platinum', 'silver', 'bronze']);
    } finally {
      if (signal === 'SIGSTOP') process.kill(pid, 'SIGCONT');
    }
    expect(await Promise.all(sent.map(({ status }) => status))).toEqual([200, 200, 200, 200]);
    await trio.whole();
    await expect.poll(() => trio.total('llmgw_endpoint_inflight')).toBe(0);
    expect(await trio.total('llmgw_admission_queue_depth')).toBe(0);
  },
);
