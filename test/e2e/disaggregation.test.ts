import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { Admin } from '../harness/admin.js';
import { Gateway } from '../harness/gateway.js';
import { sendSignal } from '../harness/signal.js';
import { Sim } from '../harness/sim.js';

type Protocol = 'vllm' | 'sglang';

const sims: Record<string, Sim> = {};
let gateway: Gateway;
let [prompts, generation] = [0, 0];

/** New ids each time, so that no test inherits another's cooldowns. */
function config({ deadPrefill = false, prefill_timeout = '1m' } = {}) {
  generation++;
  const listed = (engine: Protocol, name: string, role?: string, fabric = 'a') => {
    const { url } = sims[name];
    const id = `${name}.${generation}`;
    const isDead = deadPrefill && role === 'prefill';
    return {
      id,
      engine,
      role,
      fabric,
      url: isDead ? 'http://127.0.0.1:1' : url,
      served_model: 'm',
      bootstrap_port: new URL(url).port,
    };
  };
  const disaggregation = { min_prompt_tokens: 200, prefill_timeout };
  const pair = (engine: Protocol) => ['prefill', 'decode'].map((role) => listed(engine, `${engine}-${role}`, role));
  const metrics = { running: 'vllm:num_requests_running', waiting: 'vllm:num_requests_waiting', kv_usage: 'none' };
  return {
    router: { scrape_interval: '1m', engine_metrics: { sglang: metrics } },
    models: [
      { name: 'vllm', disaggregation, endpoints: pair('vllm') },
      { name: 'sglang', disaggregation, endpoints: [...pair('sglang'), listed('sglang', 'plain')] },
      { name: 'gone', fallbacks: ['pair-only'], endpoints: [{ url: 'http://127.0.0.1:1' }] },
      { name: 'pair-only', disaggregation, endpoints: pair('sglang').map((one) => ({ ...one, id: `only-${one.id}` })) },
    ],
  };
}

beforeAll(async () => {
  const roles = {
    'vllm-prefill': { 'kv-transfer-config': '{}' },
    'vllm-decode': { 'kv-transfer-config': '{}' },
    'sglang-prefill': { 'disaggregation-mode': 'prefill' },
    'sglang-decode': { 'disaggregation-mode': 'decode' },
    plain: {},
  };
  await Promise.all(
    Object.entries(roles).map(async ([name, flags]) => (sims[name] = await Sim.start({ 'token-ms': 1, ...flags }))),
  );
  gateway = await Gateway.start(config());
});
afterEach(async () => {
  await Promise.all(Object.values(sims).map((sim) => sim.setFaults({})));
  await expect.poll(() => gateway.metric('llmgw_endpoint_inflight')).toBe(0);
  await gateway.reconfigure(config());
});
afterAll(() => Promise.all([gateway, ...Object.values(sims)].map((one) => one.stop())));

const long = () => ({ messages: [{ role: 'user', content: `${prompts++} `.padEnd(2000, 'x') }], max_tokens: 5 });
const pathOf = ({ status, headers }: Response) =>
  [
    status,
    ...['x-llmgw-prefill-replica', 'x-llmgw-replica'].flatMap(
      (name) => headers.get(name)?.replace(/^.*-|\..*/g, '') ?? [],
    ),
  ].join(' ');

/** A long request under a key of its own, which both replicas have been booked for. */
async function booked(model: Protocol) {
  const admin = new Admin(gateway.announced);
  const { id, key } = await admin.json('keys', 'create', '--name', `leaver-${prompts}`);
  const tokens = () => gateway.metric('llmgw_estimated_tokens_total', { model, direction: 'prompt' });
  const [abort, before] = [new AbortController(), await tokens()];
  const sent = gateway
    .chat({ model, ...long() }, { signal: abort.signal, headers: { authorization: `Bearer ${key}` } })
    .catch(() => 'left');
  await expect.poll(() => gateway.metric('llmgw_endpoint_inflight')).toBe(2);
  return {
    async leave() {
      abort.abort();
      expect(await sent).toBe('left');
    },
    /** Waits for Envoy's entry and for the final record. An estimate counts the prompt too, and the entry must not count it again. */
    async expectPromptCharged() {
      await expect.poll(() => gateway.logs({ msg: 'request', ending: 'cancelled', key_id: id })).toHaveLength(1);
      await expect
        .poll(() => gateway.logs({ ending: 'cancelled', key_id: id, estimated: true }))
        .toMatchObject([{ model, prompt_tokens: 501 }]);
      expect(await tokens()).toBe(before + 501);
      await expect.poll(() => gateway.metric('llmgw_endpoint_inflight')).toBe(0);
      await expect.poll(() => admin.json('usage', '--key', id)).toMatchObject({ requests: 1, prompt_tokens: 501 });
      return gateway.logs({ ending: 'cancelled', key_id: id, estimated: true })[0];
    },
  };
}

describe.each([
  ['vllm', '200 decode'],
  ['sglang', '200 plain'],
] as const)("%s's protocol", (model, plainly) => {
  const [prefill, decode] = [() => sims[`${model}-prefill`], () => sims[`${model}-decode`]];

  test.each([true, false])(
    'a long prompt is prefilled on one replica and decoded on another (stream: %s)',
    async (stream) => {
      const before = await prefill().stats();
      const response = await gateway.chat({ model, stream, ...long() });
      expect(await response.text()).toContain(stream ? '[DONE]' : 'Simulated reply');
      expect(pathOf(response)).toBe('200 prefill decode');
      const after = await prefill().stats();
      expect([after.handed_over - before.handed_over, after.completion_tokens - before.completion_tokens]).toEqual([
        1, 1,
      ]);
      const usage = {
        prompt_tokens: after.prompt_tokens - before.prompt_tokens,
        completion_tokens: 5,
        estimated: false,
      };
      expect(await gateway.recordOf(response)).toMatchObject({ ...usage, cached_tokens: 0 });
    },
  );

  test('a short prompt, and one with several choices, is served plainly', async () => {
    expect(pathOf(await gateway.chat({ model }))).toBe(plainly);
    expect(pathOf(await gateway.chat({ model, n: 2, ...long() }))).toBe(plainly);
  });

  test('when the prefill has gone, the request is served plainly', async () => {
    await gateway.reconfigure(config({ deadPrefill: true }));
    expect(pathOf(await gateway.chat({ model, ...long() }))).toBe(plainly);
  });

  test.each([{ status: 503 }, { stall: true }, { cut_after_tokens: 0 }])(
    'a prefill that fails with %j is rested',
    async (fault) => {
      if (fault.stall) await gateway.reconfigure(config({ prefill_timeout: '2s' }));
      await prefill().setFaults(fault);
      const first = await gateway.chat({ model, ...long() });
      // SGLang's decode has been sent by then, and cannot go on alone.
      if (model === 'sglang') expect([first.status, (await first.json()).error.code]).toEqual([503, 'prefill_failed']);
      else expect(pathOf(first)).toBe(plainly);
      const { received } = await prefill().stats();
      expect(pathOf(await gateway.chat({ model, ...long() }))).toBe(plainly);
      expect((await prefill().stats()).received).toBe(received);
    },
  );

  test.each([400, 401])('a %i from the prefill alone leaves no client waiting', async (status) => {
    await prefill().setFaults({ status });
    expect((await gateway.chat({ model, ...long() })).status).toBe(model === 'vllm' ? 200 : 503);
  });

  test('a transfer that is lost is computed again by vLLM, and is an error on SGLang', async () => {
    await prefill().setFaults({ lose_transfer: true });
    expect((await gateway.chat({ model, ...long() })).status).toBe(model === 'vllm' ? 200 : 500);
  });

  test('a decode that fails gives its error, and frees both replicas', async () => {
    await decode().setFaults({ status: 500 });
    expect(pathOf(await gateway.chat({ model, ...long() }))).toBe('500 prefill decode');
    await decode().setFaults({ error_after_tokens: 2 });
    const response = await gateway.chat({ model, stream: true, ...long() });
    expect(await response.text()).toContain('"error"');
    expect(await gateway.recordOf(response)).toMatchObject({ ending: 'engine_error', completion_tokens: 2 });
  });

  test('a client that leaves during the prefill stops it, and pays for its prompt', async () => {
    await prefill().setFaults({ stall: true });
    const request = await booked(model);
    await expect.poll(async () => (await prefill().stats()).running).toBe(1);
    await request.leave();
    await expect.poll(async () => (await prefill().stats()).running).toBe(0);
    await request.expectPromptCharged();
  });

  test("a bad request gets the engine's own error", async () => {
    expect(
      (await gateway.chat({ model, ...long(), temperature: 1, messages: [{ content: 'x'.repeat(2000) }] })).status,
    ).toBe(400);
  });
});

test('a prompt whose client left during the prefill is not taken for cached', async () => {
  await sims['vllm-prefill'].setFaults({ stall: true });
  const [body, abort] = [{ model: 'vllm', ...long() }, new AbortController()];
  const sent = gateway.chat(body, { signal: abort.signal }).catch(() => 'left');
  await expect.poll(() => gateway.metric('llmgw_endpoint_inflight')).toBe(2);
  abort.abort();
  expect(await sent).toBe('left');
  await expect.poll(() => gateway.metric('llmgw_endpoint_inflight')).toBe(0);

  await sims['vllm-prefill'].setFaults({});
  expect((await gateway.chat(body)).headers.get('x-llmgw-cache-decision')).toBe('miss_min_load');
});

test('a client that leaves while the decision is on its way to Envoy pays for the prompt that was prefilled', async () => {
  const [envoy, prefill] = [gateway.pidOf('envoy'), sims['vllm-prefill'].command.pid];
  const prefills = () => gateway.metric('llmgw_prefill_total', { model: 'vllm' });
  const leaveUnseen = async () => {
    const before = await prefills();
    sendSignal(prefill, 'SIGSTOP');
    const request = await booked('vllm');
    sendSignal(envoy, 'SIGSTOP');
    await request.leave();
    process.kill(prefill, 'SIGCONT');
    await expect.poll(prefills).toBe(before + 1);
    process.kill(envoy, 'SIGCONT');
    return request.expectPromptCharged();
  };
  try {
    // Once it resumes, Envoy finds that the client has left before it reads the decision, unless it froze with a ping's answer unread.
    let line = await leaveUnseen();
    for (let tries = 1; tries < 5 && line.attempts !== 0; tries++) line = await leaveUnseen();
    expect(line).toMatchObject({ msg: 'request', attempts: 0, queue_ms: expect.any(Number) });
  } finally {
    for (const pid of [envoy, prefill]) process.kill(pid, 'SIGCONT');
  }
});

test('where SGLang has only a pair, that serves short prompts too, and what it cannot serve is refused clearly', async () => {
  expect(pathOf(await gateway.chat({ model: 'pair-only' }))).toBe('200 prefill decode');
  await expect.poll(async () => pathOf(await gateway.chat({ model: 'gone' }))).toBe('200 prefill decode');
  expect((await (await gateway.post('/v1/responses', { model: 'pair-only' })).json()).error.code).toBe(
    'route_not_served',
  );
});
