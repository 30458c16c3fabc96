import { setImmediate as nextTurn } from 'node:timers/promises';
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { Admin } from '../harness/admin.js';
import { Gateway } from '../harness/gateway.js';
import { clientsErrorEvent, namedEvent, namedStreams } from '../harness/named-streams.js';
import { json, ScriptedEngine, startStream } from '../harness/scripted-engine.js';
import { StreamReader } from '../harness/streams.js';

let engines: ScriptedEngine[];
let engine: ScriptedEngine;
let gateway: Gateway;

beforeAll(async () => {
  engines = await Promise.all([0, 1, 2].map(() => ScriptedEngine.start()));
  [engine] = engines;
  gateway = await Gateway.start({
    models: [
      { name: 'm', endpoints: [{ url: engine.url }] },
      { name: 'trio', routing_profile: 'debug', endpoints: engines.map(({ url }, i) => ({ url, id: `r${i}` })) },
      { name: 'ranked', endpoints: [{ url: engine.url, priority_scheduling: true }] },
      { name: 'ranker', aliases: ['sorter'], routes: ['/v1/rerank'], price: 0, endpoints: [{ url: engine.url }] },
      { name: 'down', fallbacks: ['ranker'], budget_fallback: 'ranker', endpoints: [{ url: 'http://127.0.0.1:1' }] },
      { name: 'gone', endpoints: [{ url: 'http://127.0.0.1:1' }] },
    ],
  });
});
beforeEach(() => engines.forEach((one) => one.reset()));
afterAll(() => Promise.all([gateway.stop(), ...engines.map((one) => one.stop())]));

const exact = { ending: 'completed', prompt_tokens: 30, completion_tokens: 2, cached_tokens: 16, estimated: false };
const messages = [{ role: 'user' as const, content: 'Hello' }];
const lastBody = (of = engine) => JSON.parse(of.received.at(-1).body);

describe.each(namedStreams)('a stream of $name', ({ path, text }) => {
  const relay = async (pieces: string[]) => {
    engine.script = async (response) => {
      startStream(response);
      for (const piece of pieces) {
        await new Promise((written) => response.write(piece, written));
        await nextTurn();
      }
      response.end();
    };
    const response = await gateway.post(path, { model: 'm', stream: true });
    return { response, text: await response.text() };
  };

  test.each([
    ['whole', [text]],
    ['byte by byte', [...text]],
    ['with CRLF', [text.replaceAll('\n', '\r\n')]],
    ['with an event of a megabyte', [text.replaceAll('PADDING', 'x'.repeat(2 ** 20))]],
  ])('passes unchanged and is metered exactly: %s', async (_, pieces) => {
    const reply = await relay(pieces);
    expect(reply.text).toBe(pieces.join(''));
    expect(await gateway.recordOf(reply.response)).toMatchObject({ ...exact, ttft_ms: expect.any(Number) });
    expect(lastBody()).not.toHaveProperty('stream_options');
  });

  test('that stops short ends in an error, and is charged for what came', async () => {
    const reply = await relay([text.slice(0, text.indexOf('\n\n', text.indexOf('second')) + 2)]);
    expect(reply.text).toMatch(/event: error\ndata: .*engine_truncated.*\n\n$/);
    expect(await gateway.recordOf(reply.response)).toMatchObject({ completion_tokens: 2, estimated: true });
  });
});

test('both official clients raise an error for a stream that stops short', async () => {
  const options = { apiKey: gateway.key, maxRetries: 0 };
  const drain = async (stream: AsyncIterable<unknown>) => {
    for await (const event of stream) expect(event).toBeDefined();
  };
  engine.script = (response) => startStream(response).end(namedEvent('ping'));
  const anthropic = new Anthropic({ ...options, baseURL: gateway.url });
  const openai = new OpenAI({ ...options, baseURL: `${gateway.url}/v1` });
  await expect(
    anthropic.messages.create({ model: 'm', messages, max_tokens: 9, stream: true }).then(drain),
  ).rejects.toThrow('before it was complete');
  await expect(openai.responses.create({ model: 'm', input: 'Hi', stream: true }).then(drain)).rejects.toThrow(
    'before it was complete',
  );
});

test("a Messages stream that is abandoned is charged the engine's own count of the prompt", async () => {
  const { text } = namedStreams[0];
  engine.script = (response) => startStream(response).write(text.slice(0, text.indexOf('event: message_delta')));
  const reader = await new StreamReader(await gateway.post('/v1/messages', { model: 'm', stream: true })).readEvents(3);
  await reader.leave();
  expect(await gateway.recordOf(reader.response)).toMatchObject({ ...exact, ending: 'cancelled', estimated: true });
});

test('an error event that blames the request does not count against the replica', async () => {
  engine.script = (response) => startStream(response).end(clientsErrorEvent);
  const response = await gateway.post('/v1/messages', { model: 'm', stream: true });
  expect([await response.text(), (await gateway.recordOf(response)).ending]).toEqual([clientsErrorEvent, 'rejected']);
});

test("on Messages, vLLM is told the priority in a header, and it is not the client's", async () => {
  const headers = { 'x-vllm-priority': '-9', 'anthropic-version': '2023-06-01' };
  await gateway.post('/v1/messages', { model: 'ranked' }, { headers });
  expect(lastBody().priority).toBeGreaterThan(0);
  expect(engine.received.at(-1).headers).toMatchObject({ ...headers, 'x-vllm-priority': `${lastBody().priority}` });
});

test("a reply that repeats a `usage` of the client's is charged the engine's", async () => {
  const forged = { usage: { input_tokens: 0, output_tokens: 0 } };
  const usage = { input_tokens: 30, output_tokens: 2, input_tokens_details: { cached_tokens: 16 } };
  engine.script = json(200, {
    instructions: 'usage',
    output: [forged],
    usage,
    metadata: forged,
    'a"usage': forged.usage,
  });
  expect(await gateway.recordOf(await gateway.post('/v1/responses', { model: 'm' }))).toMatchObject(exact);
});

test('a rerank is charged its prompt, estimated if the engine gives none, and counting tokens is free', async () => {
  const rerank = { model: 'm', query: 'abcd'.repeat(10), documents: ['abcd', 'abcd'] };
  engine.script = json(200, { results: [], usage: { prompt_tokens: 66, total_tokens: 66 } });
  expect(await gateway.recordOf(await gateway.post('/v1/rerank', rerank))).toMatchObject({ prompt_tokens: 66 });
  engine.script = json(200, [{ score: 1, index: 0 }]);
  const estimate = { prompt_tokens: 22, completion_tokens: 0, estimated: true };
  expect(await gateway.recordOf(await gateway.post('/v1/rerank', rerank))).toMatchObject(estimate);
  const instructed = await gateway.post('/v1/rerank', { ...rerank, instruct: 'abcd'.repeat(100) });
  expect(await gateway.recordOf(instructed)).toMatchObject({ prompt_tokens: 222 });
  engine.script = json(200, { input_tokens: 37 });
  const counted = await gateway.post('/v1/messages/count_tokens', { model: 'm', messages });
  expect(await counted.json()).toEqual({ input_tokens: 37 });
  expect(await gateway.recordOf(counted)).not.toHaveProperty('prompt_tokens');
});

test('each API reserves its own cap, and no other field lowers it', async () => {
  const { key } = await new Admin(gateway.announced).json('keys', 'create', '--name', 'small', '--tpm', '1000');
  const send = async (path: string, fields: object) =>
    (await gateway.post(path, { model: 'm', ...fields }, { headers: { authorization: `Bearer ${key}` } })).status;
  expect(await send('/v1/responses', { max_output_tokens: 5000, max_tokens: 1 })).toBe(429);
  expect(await send('/v1/messages', { max_tokens: 5000, max_output_tokens: 1 })).toBe(429);
  expect(await send('/v1/messages', { max_tokens: 1, system: 'x'.repeat(5000) })).toBe(429);
  expect(await send('/v1/responses', { max_output_tokens: 400, input: ['a', 'b', 'c'] })).toBe(200);
});

test.each([
  ['/v1/responses', { instructions: 'x'.repeat(2000), input: 'Hi' }],
  ['/v1/messages', { system: 'y'.repeat(2000), messages }],
])('%s finds its prefix again', async (path, fields) => {
  const decision = async () =>
    (await gateway.post(path, { model: 'm', ...fields })).headers.get('x-llmgw-cache-decision');
  expect([await decision(), await decision()]).toEqual(['miss_min_load', 'hit']);
});

test("errors on Messages have Anthropic's shape, whoever makes them", async () => {
  engine.script = json(400, { error: { message: 'too long' } });
  const responses = [
    await gateway.post('/v1/messages', { model: 'm' }, { headers: { authorization: 'Bearer wrong' } }),
    await gateway.post('/v1/messages/count_tokens', { model: 'unknown' }),
    await gateway.post('/v1/messages', { model: 'm' }),
    await gateway.post('/v1/messages', { model: 'gone' }),
    await gateway.get('/v1/messages'),
  ];
  const types = [
    'authentication_error',
    'not_found_error',
    'invalid_request_error',
    'overloaded_error',
    'not_found_error',
  ];
  expect(await Promise.all(responses.map((one) => one.json()))).toMatchObject(
    types.map((type) => ({ type: 'error', error: { type, message: expect.any(String) } })),
  );
});

test.each([{ detail: 'Not Found' }, { error: { message: 'File Not Found', code: 404 } }, ''])(
  'an engine that lacks the route (%j) gives a clear error',
  async (body) => {
    engine.script = json(404, body);
    const response = await gateway.post('/v1/rerank', { model: 'm' });
    expect([response.status, (await response.json()).error.code]).toEqual([404, 'route_not_served']);
  },
);

describe("a model's `routes`", () => {
  test.each(['ranker', 'sorter'])('keep every other kind of request from the engine of %s', async (model) => {
    for (const path of ['/v1/chat/completions', '/v1/embeddings', '/v1/messages/count_tokens']) {
      const response = await gateway.post(path, { model });
      expect([response.status, (await response.json()).error.message]).toEqual([
        404,
        expect.stringContaining('only at /v1/rerank'),
      ]);
    }
    expect(engine.received).toEqual([]);
    expect((await gateway.post('/v1/rerank', { model })).status).toBe(200);
  });

  test.each([
    ['no limits', {}, 503],
    ['a rate limit', { rpm: 100 }, 503],
    ['too small a budget', { budget: 16 }, 429],
  ])('hold for it as a fallback, for a key with %s', async (_, limits, status) => {
    const { sending } = await new Admin(gateway.announced).createKey(limits);
    const fields = { model: 'down', input: 'word '.repeat(100) };
    expect((await gateway.post('/v1/embeddings', fields, sending)).status).toBe(status);
    expect(engine.received).toEqual([]);
    await expect.poll(async () => (await gateway.post('/v1/rerank', fields, sending)).status).toBe(200);
  });
});

describe('a stored response', () => {
  const create = async (fields: object, key = gateway.key) => {
    for (const one of engines)
      one.script = (response, request) => json(200, { id: JSON.parse(request.body).request_id })(response, request);
    const headers = { authorization: `Bearer ${key}` };
    const response = await gateway.post('/v1/responses', { model: 'trio', ...fields }, { headers });
    return { replica: response.headers.get('x-llmgw-replica'), status: response.status, ...(await response.json()) };
  };

  test('is followed up on the replica that holds it, even by another picker', async () => {
    const firsts = [await create({}), await create({}), await create({})];
    expect(new Set(firsts.map(({ replica }) => replica)).size).toBe(3);
    await gateway.crash('picker');
    for (const { id, replica } of firsts.toReversed()) {
      const second = await create({ previous_response_id: id });
      expect([second.replica, (await create({ previous_response_id: second.id })).replica]).toEqual([replica, replica]);
    }
  });

  test("is its tenant's alone, and its id is not the client's to choose", async () => {
    const { key } = await new Admin(gateway.announced).json('keys', 'create', '--name', 'b', '--project', 'b/b/b');
    const { id } = await create({ request_id: 'resp_mine' });
    expect(id).toMatch(/^resp_[\da-f]{60}$/);
    engines.forEach((one) => one.reset());
    const notFound = { status: 404, error: { code: 'previous_response_not_found' } };
    expect(await create({ previous_response_id: id }, key)).toMatchObject(notFound);
    expect(await create({ previous_response_id: 'resp_mine' })).toMatchObject(notFound);
    expect(await create({ previous_response_id: id, model: 'm' })).toMatchObject(notFound);
    const twice = `{"model":"trio","previous_response_id":"${id}","previous_response_id":null}`;
    expect((await gateway.post('/v1/responses', twice)).status).toBe(400);
    expect(engines.flatMap(({ received }) => received)).toEqual([]);
  });

  test('counts in the estimate of its follow-ups', async () => {
    const first = await create({ input: 'abcd'.repeat(5000) });
    const second = await create({ input: 'abcd'.repeat(300), previous_response_id: first.id });
    const third = await gateway.post('/v1/responses', {
      model: 'trio',
      input: 'abcd',
      previous_response_id: second.id,
    });
    expect(await gateway.recordOf(third)).toMatchObject({ prompt_tokens: 5301, estimated: true });
  });

  test.each([{ background: true }, { background: 'true' }, { conversation: 'conv_1' }])(
    '%j is refused',
    async (fields) => {
      expect(await create(fields)).toMatchObject({ status: 400, error: { code: 'unsupported_field' } });
    },
  );

  test('is not retried elsewhere, unlike one that is not stored', async () => {
    for (const one of engines) one.script = json(503, {});
    const attempts = async (store: boolean) =>
      (await gateway.recordOf(await gateway.post('/v1/responses', { model: 'trio', store })))?.attempts;
    expect([await attempts(false), await attempts(true)]).toEqual([3, 1]);
  });
});
