import OpenAI from 'openai';
import { describe, expect, test } from 'vitest';
import { hashApiKey } from '../../common/api-key.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { json, type Script, ScriptedEngine, startStream, succeeds, tokenEvent } from '../harness/scripted-engine.js';
import { sendSignal } from '../harness/signal.js';
import { inParallel, StreamReader } from '../harness/streams.js';

/** Replicas `a`, `b` and `c` of model `m`, always tried in that order, and `z` of another model. */
async function start({ router = {}, timeouts = {}, model = {}, replicas = [{}, {}, {}], keys = [] } = {}) {
  const [a, b, c, z] = await inParallel({ count: 4 }, () => forThisTest(ScriptedEngine.start()));
  const endpoints = replicas.map((extra, i) => ({ url: [a, b, c][i].url, id: 'abc'[i], priority: 3 - i, ...extra }));
  const gateway = await forThisTest(
    Gateway.start({
      keys,
      gateway: { timeouts },
      router: { scrape_interval: '1m', profiles: { chat: { scorers: { 'pool-priority': 100 } } }, ...router },
      models: [
        { name: 'm', endpoints, ...model },
        { name: 'other', endpoints: [{ url: z.url, id: 'z' }] },
      ],
    }),
  );
  await expect.poll(() => gateway.metric('llmgw_endpoint_metrics_stale')).toBe(0);
  const servedBy = async (fields = {}) => {
    const response = await gateway.chat(fields);
    await response.text();
    await gateway.recordOf(response);
    return `${response.status} ${response.headers.get('x-llmgw-replica')}`;
  };
  const stateIs = (replica: string, state: string) =>
    expect.poll(() => gateway.metric('llmgw_endpoint_state', { replica, state })).toBe(1);
  return { a, b, c, z, gateway, servedBy, stateIs };
}

const fails = (status: number) => json(status, { error: { message: `failed with ${status}` } });
const hangsUp: Script = (response) => response.destroy();
const speaksNoHttp: Script = ({ socket }) => socket.end('SSH-2.0\r\n');

describe("before the engine's headers", () => {
  test.each([
    ['answers 503', fails(503)],
    ['answers 429', fails(429)],
    ['hangs up', hangsUp],
    ['does not speak HTTP', speaksNoHttp],
    ['is gone', undefined],
  ])('a request whose engine %s goes to the next, and the first rests', async (_, script) => {
    const { a, b, gateway, servedBy, stateIs } = await start();
    if (script) a.script = script;
    else await a.stop();

    const response = await gateway.chat();
    expect([response.status, response.headers.get('x-llmgw-replica')]).toEqual([200, 'b']);
    expect(await gateway.recordOf(response)).toMatchObject({ replica: 'b', attempts: 2, prompt_tokens: 5 });
    await stateIs('a', 'cooling');
    expect(await servedBy()).toBe('200 b');
    expect([a.received.length, b.received.length]).toEqual([script ? 1 : 0, 2]);
    expect(await gateway.metric('llmgw_retries_total')).toBe(1);
  });

  test('a retry replays a large edited body whole, and the lease follows it', async () => {
    const { a, b, gateway } = await start({ model: { aliases: ['alias'] } });
    a.script = fails(503);
    b.script = (response) => startStream(response).write(tokenEvent);
    const prompt = 'x'.repeat(5_000_000);
    const reader = new StreamReader(await gateway.chat({ model: 'alias', stream: true, prompt }));
    await reader.readEvents(1);

    expect(b.received[0].body === a.received[0].body && b.received[0].body.includes(prompt)).toBe(true);
    expect(await gateway.metric('llmgw_endpoint_inflight', { replica: 'b' })).toBe(1);
    expect(await gateway.metric('llmgw_endpoint_inflight')).toBe(1);
    await reader.leave();
  });

  test("retries stop at the configured number, with the last engine's answer, and reach no other model", async () => {
    const { a, b, c, z, gateway } = await start({ router: { retries: 1 } });
    [a.script, b.script] = [fails(503), fails(429)];
    const response = await gateway.chat({}, { headers: { 'x-envoy-max-retries': '9', 'x-envoy-retry-on': '5xx' } });
    expect([response.status, (await response.json()).error.message]).toEqual([429, 'failed with 429']);
    expect([a, b, c, z].map((engine) => engine.received.length)).toEqual([1, 1, 0, 0]);
  });

  test("a retry never carries one engine's key or model name to another", async () => {
    const { a, servedBy } = await start({
      replicas: [{ api_key: 'only-a' }, {}, { api_key: 'only-a', served_model: 'x' }],
    });
    a.script = fails(503);
    expect(await servedBy()).toBe('503 a');
  });

  test('when every engine is gone, the client gets 503 as an OpenAI error', async () => {
    const { a, b, c, gateway } = await start();
    await Promise.all([a.stop(), b.stop(), c.stop()]);
    const response = await gateway.chat();
    expect([response.status, response.headers.get('retry-after')]).toEqual([503, '1']);
    expect((await response.json()).error).toMatchObject({ type: 'server_error', code: 'engine_unreachable' });
    const record = await gateway.recordOf(response);
    expect(record).toMatchObject({ ending: 'engine_broke', attempts: 3 });
    expect(record).not.toHaveProperty('prompt_tokens');
  });

  test('when the last engine does not speak HTTP, the error blames the engine', async () => {
    const { a, gateway } = await start({ replicas: [{}] });
    a.script = speaksNoHttp;
    const response = await gateway.chat();
    expect([response.status, (await response.json()).error.code]).toEqual([502, 'engine_error']);
  });

  test("a client's own errors are not retried and cost the replica nothing", async () => {
    const { a, servedBy } = await start();
    a.script = fails(400);
    for (let i = 0; i < 5; i++) expect(await servedBy()).toBe('400 a');
  });
});

describe("while the picker holds the engine's headers", () => {
  test.each([
    ['a stream', '/v1/chat/completions', true, 200],
    ['a whole reply', '/v1/chat/completions', false, 200],
    ['an error', '/v1/chat/completions', false, 500],
    ['a stream of Messages', '/v1/messages', true, 200],
  ])('an engine that breaks off %s gives 502, and no retry', async (_, path, stream, status) => {
    const { a, b, gateway, stateIs } = await start();
    const picker = gateway.pidOf('picker');
    a.script = (response) => {
      sendSignal(picker, 'SIGSTOP');
      response.writeHead(status).write('{', () => response.destroy());
    };
    const response = await gateway
      .post(path, { model: 'm', messages: [{ role: 'user', content: 'Hello' }], max_tokens: 3, stream })
      .finally(() => sendSignal(picker, 'SIGCONT'));

    const { type, error } = await response.json();
    expect([response.status, error.code]).toEqual([502, 'engine_truncated']);
    expect(type).toBe(path === '/v1/messages' ? 'error' : undefined);
    const record = await gateway.recordOf(response);
    expect(record).toMatchObject({ ending: 'engine_broke', replica: 'a' });
    expect(record).not.toHaveProperty('prompt_tokens');
    await stateIs('a', 'cooling');
    await expect.poll(() => gateway.metric('llmgw_endpoint_inflight')).toBe(0);
    expect(b.received).toEqual([]);
  });
});

describe('after the first byte', () => {
  const three = tokenEvent.repeat(3);

  const sends =
    (event: string): Script =>
    (response) =>
      response.end(`data: ${event}\n\ndata: [DONE]\n\n`);

  test.each([
    ['cuts the connection', hangsUp, /terminated/, 'engine_broke', 'cooling'],
    ['ends the reply cleanly', (response) => response.end(), /before it was complete/, 'engine_broke', 'cooling'],
    ['reports its own fault', sends('{"error": {"message": "boom", "code": 500}}'), /boom/, 'engine_error', 'ready'],
    ["reports the client's", sends('{"error": {"message": "bad", "code": 400}}'), /bad/, 'rejected', 'ready'],
  ])('an engine that %s after three events gives an error, and no retry', async (_, fail, message, ending, state) => {
    const { a, b, gateway, stateIs } = await start();
    let failNow = () => {};
    a.script = (response, request) => {
      startStream(response).write(three);
      failNow = () => fail(response, request);
    };
    const client = new OpenAI({ baseURL: `${gateway.url}/v1`, apiKey: gateway.key });
    const { data, response } = await client.completions
      .create({ model: 'm', prompt: 'x', stream: true })
      .withResponse();
    const chunks = [];
    const read = async () => {
      for await (const chunk of data) if (chunks.push(chunk) === 3) failNow();
    };

    await expect(read()).rejects.toThrow(message);
    expect(chunks).toHaveLength(3);
    const record = await gateway.recordOf(response);
    expect(record).toMatchObject({ ending, completion_tokens: 3, estimated: true });
    await stateIs('a', state);
    expect(b.received).toEqual([]);
  });

  test('a stream that stops in mid-event gets an error event and no invented [DONE]', async () => {
    const { a, gateway } = await start();
    a.script = (response) => startStream(response).end(`${three}data: {"choi`);
    const text = await (await gateway.chat({ stream: true })).text();
    expect(text.slice(three.length).trim()).toMatch(/^data: \{"error":.*"engine_truncated"\}\}$/);
  });
});

describe('timeouts', () => {
  const timeouts = { first_token: '3s', token_idle: '3s' };

  test('a stream whose engine sends nothing at all moves on to the next', async () => {
    const { a, servedBy } = await start({ timeouts });
    a.script = () => {};
    expect(await servedBy({ stream: true })).toBe('200 b');
  });

  test('with no next engine it gets 504, and the engine is blamed', async () => {
    const { a, gateway, stateIs } = await start({ timeouts, replicas: [{}] });
    a.script = () => {};
    const response = await gateway.chat({ stream: true });
    expect([response.status, (await response.json()).error.code]).toEqual([504, 'engine_timeout']);
    expect(await gateway.recordOf(response)).toMatchObject({ ending: 'engine_silent' });
    await stateIs('a', 'cooling');
  });

  test.each([
    ['headers and no token', '', 'engine_silent'],
    ['a token and then nothing', tokenEvent, 'timed_out'],
  ])('a stream with %s is cut', async (_, sent, ending) => {
    const { a, gateway } = await start({ timeouts });
    a.script = (response) => startStream(response).write(sent);
    const response = await gateway.chat({ stream: true });
    await expect(response.text()).rejects.toThrow();
    expect(await gateway.recordOf(response)).toMatchObject({ ending });
  });

  test('a reply that is not streamed may be silent for longer, up to the total limit', async () => {
    const { a, gateway, stateIs } = await start({
      timeouts: { first_token: '100ms', token_idle: '100ms', total: '1s' },
    });
    a.script = () => {};
    const response = await gateway.chat({}, { headers: { 'x-envoy-upstream-rq-timeout-ms': '999999' } });
    expect(response.status).toBe(504);
    expect(await gateway.recordOf(response)).toMatchObject({ details: 'response_timeout', ending: 'timed_out' });
    await stateIs('a', 'ready');
  });
});

describe('the breaker', () => {
  test('counts failures that a retry hid from the client', async () => {
    const { a, servedBy, stateIs } = await start({ router: { cooldown_seconds: 0, breaker: { open_for: '1m' } } });
    a.script = hangsUp;
    for (let i = 0; i < 6; i++) expect(await servedBy()).toBe('200 b');
    await stateIs('a', 'open');
    expect(a.received).toHaveLength(3);
  });

  test('opens after faults in a row, lets one trial through after its wait, and closes on success', async () => {
    const { a, gateway, servedBy, stateIs } = await start({ router: { breaker: { failures: 2, open_for: '3s' } } });
    a.script = fails(500);
    expect([await servedBy(), await servedBy(), await servedBy()]).toEqual(['500 a', '500 a', '200 b']);

    await stateIs('a', 'half_open');
    const held = [];
    a.script = (response, request) => held.push(() => succeeds(response, request));
    const trial = servedBy();
    await expect.poll(() => held.length).toBe(1);
    expect((await gateway.chat()).headers.get('x-llmgw-replica')).toBe('b');
    held[0]();
    expect(await trial).toBe('200 a');
    await stateIs('a', 'ready');
  });

  test('cannot be used by one client to take a model from the others', async () => {
    const { a, servedBy, stateIs } = await start({ replicas: [{}], router: { breaker: { open_for: '1m' } } });
    a.script = (response, request) => (request.body.includes('poison') ? fails(500) : succeeds)(response, request);
    for (let i = 0; i < 3; i++) await servedBy({ prompt: 'poison' });
    await stateIs('a', 'open');
    expect(await servedBy()).toBe('200 a');
    await stateIs('a', 'ready');
  });
});

test('a model without an engine falls back, if the key allows, and returns when its engine does', async () => {
  const { a, z, gateway, servedBy, stateIs } = await start({
    replicas: [{}],
    model: { fallbacks: ['other'] },
    router: { scrape_interval: '50ms' },
    keys: [{ name: 'narrow', sha256: hashApiKey('sk-narrow'), models: ['m'] }],
  });
  await a.stop();
  await stateIs('a', 'unreachable');

  const response = await gateway.chat();
  expect([response.status, response.headers.get('x-llmgw-served-model')]).toEqual([200, 'other']);
  expect(JSON.parse(z.received[0].body).model).toBe('other');
  expect(await gateway.recordOf(response)).toMatchObject({ model: 'other' });
  const narrow = await gateway.chat({}, { headers: { authorization: 'Bearer sk-narrow' } });
  expect([narrow.status, (await narrow.json()).error.code]).toEqual([503, 'no_endpoint']);

  await a.resume();
  await stateIs('a', 'ready');
  expect(await servedBy()).toBe('200 a');
});
