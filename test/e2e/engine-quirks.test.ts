// Where an engine's reply differs from what it means. The scripts follow those of SGLang 1.0.1, vLLM 0.32.0 and llama.cpp b9222.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Gateway } from '../harness/gateway.js';
import { failedResponse, namedEvent } from '../harness/named-streams.js';
import { json, ScriptedEngine, startStream } from '../harness/scripted-engine.js';
import { streamErrors } from '../harness/stream-errors.js';
import { StreamReader } from '../harness/streams.js';

let engine: ScriptedEngine;
let gateway: Gateway;

beforeAll(async () => {
  engine = await ScriptedEngine.start();
  const modelOf = (name: string, kind: string) => ({
    name,
    endpoints: [{ url: engine.url, id: name, engine: kind, priority_scheduling: true }],
  });
  gateway = await Gateway.start({
    models: [
      modelOf('m', 'sglang'),
      modelOf('untroubled', 'sglang'),
      modelOf('other', 'vllm'),
      modelOf('v', 'vllm'),
      modelOf('erring', 'vllm'),
      { name: 'l', endpoints: [{ url: engine.url, engine: 'llamacpp' }] },
    ],
  });
});
afterAll(() => Promise.all([gateway.stop(), engine.stop()]));

async function recordOfStream(text: string | Buffer, path: string, body: object, pieceBytes = Infinity) {
  engine.script = async (response) => {
    startStream(response);
    for (let rest = Buffer.from(text); rest.length > 0; rest = rest.subarray(pieceBytes)) {
      await new Promise((written) => response.write(rest.subarray(0, pieceBytes), written));
      await nextTurn();
    }
    response.end();
  };
  const response = await gateway.post(path, { stream: true, ...body });
  await response.text();
  return gateway.recordOf(response);
}

test("a client's mistakes on streamed responses do not open the breaker", async () => {
  for (let i = 0; i < 6; i++) {
    const text = failedResponse('top_p must be in (0, 1], got 5.0.');
    expect(await recordOfStream(text, '/v1/responses', { model: 'untroubled' })).toMatchObject({ ending: 'rejected' });
  }
  expect(await gateway.metric('llmgw_endpoint_state', { replica: 'untroubled', state: 'ready' })).toBe(1);
});

test.each([
  ['a full queue', 'm', failedResponse('The request queue is full.'), 'engine_busy'],
  [
    'an eviction',
    'm',
    failedResponse('The request is aborted by a higher priority request.', { deltas: 2 }),
    'engine_busy',
  ],
  ['a status of its own', 'm', 'data: {"error":{"code":500,"message":"CUDA error"}}\n\n', 'engine_error'],
  ['a fault after output', 'm', failedResponse('CUDA error', { deltas: 2 }), 'engine_error'],
  ['a bad schema, after a stray token', 'm', failedResponse('Failed to compile', { deltas: 1 }), 'rejected'],
  ['words that the client chose', 'm', failedResponse('Bad schema: The request queue is full.'), 'rejected'],
  ['an error too long to read', 'm', failedResponse('x'.repeat(100_000)), 'rejected'],
  ["another engine's fault before output", 'other', failedResponse('CUDA error'), 'engine_error'],
  ['a code for a bad request', 'other', failedResponse('No.', { code: 'invalid_prompt' }), 'rejected'],
  [
    'a tool call that cannot be parsed',
    'm',
    failedResponse('No.', { code: 'malformed_tool_call', deltas: 2 }),
    'rejected',
  ],
  [
    'events without names',
    'other',
    failedResponse('No.', { code: 'invalid_prompt' }).replace(/^event: .*\n/gm, ''),
    'rejected',
  ],
  ['a code for a rate limit', 'other', failedResponse('No.', { code: 'rate_limit_exceeded' }), 'engine_busy'],
])('a response that fails with %s', async (_, model, text, ending) => {
  expect(await recordOfStream(text, '/v1/responses', { model })).toMatchObject({ ending });
});

test.each(streamErrors)('an error event of $api with $name ends as $ending', async ({ path, text, ending }) => {
  for (const pieceBytes of [Infinity, 23])
    expect(await recordOfStream(text, path, { model: 'erring' }, pieceBytes)).toMatchObject({ ending });
});

test.each(['/v1/chat/completions', '/v1/messages'])('an error that is not UTF-8 is recorded: %s', async (path) => {
  const text = Buffer.from('data: {"error":{"message":"\xff\xc3","code":400}}\n\n', 'latin1');
  expect(await recordOfStream(text, path, { model: 'erring' })).toMatchObject({ ending: 'rejected' });
});

test('a full queue is 503 on Responses too, where SGLang says 400', async () => {
  engine.script = json(400, { error: { message: '503: The request queue is full.' } });
  const response = await gateway.post('/v1/responses', { model: 'm' });
  expect([response.status, response.headers.get('retry-after')]).toEqual([503, '1']);
  expect(await gateway.recordOf(response)).toMatchObject({ ending: 'engine_busy' });
});

test('a stream that is evicted is charged an estimate of the prompt that SGLang leaves out', async () => {
  const events = [
    { choices: [{ text: 'x' }] },
    { error: { message: 'The request is aborted by a higher priority request.', code: 503 } },
    { choices: [], usage: { prompt_tokens: 0, completion_tokens: 81 } },
  ];
  const text = `${events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('')}data: [DONE]\n\n`;
  expect(await recordOfStream(text, '/v1/completions', { model: 'm', prompt: 'abcd'.repeat(1000) })).toMatchObject({
    ...{ ending: 'engine_busy', estimated: true },
    ...{ prompt_tokens: 1000, completion_tokens: 81 },
  });
});

test("on Messages SGLang is told the band in a header, and on no route the client's", async () => {
  engine.script = json(200, {});
  const sent = async (path: string) => {
    await gateway.post(path, { model: 'm' }, { headers: { 'x-override-priority': '999', 'x-override-rid': 'mine' } });
    return Object.entries(engine.received.at(-1).headers).filter(([name]) => name.startsWith('x-override'));
  };
  expect([await sent('/v1/messages'), await sent('/v1/chat/completions')]).toEqual([
    [['x-override-priority', '200']],
    [],
  ]);
});

test.each([
  [400, 'rejected'],
  [500, 'engine_error'],
])("vLLM's garbled error on Messages is read for the %i inside it", async (code, ending) => {
  const message = `2 validation errors for ChatCompletionStreamResponse\nmodel\n  Field required [type=missing, input_value={'error': {'message': 'Gr...am': None, 'code': ${code}}}, input_type=dict]`;
  const text = namedEvent('error', { error: { type: 'internal_error', message } });
  expect(await recordOfStream(text, '/v1/messages', { model: 'v' })).toMatchObject({ ending });
});

test.each([
  ['before any output has a bad request', 0, 'rejected'],
  ['later has broken', 1, 'engine_broke'],
])('a vLLM that drops a stream of Responses %s', async (_, deltas, ending) => {
  let drop;
  engine.script = (response) => {
    startStream(response).write(
      namedEvent('response.created') + namedEvent('response.output_text.delta').repeat(deltas),
    );
    drop = () => response.destroy();
  };
  const reader = new StreamReader(await gateway.post('/v1/responses', { model: 'v', stream: true }));
  await reader.readEvents(1 + deltas);
  drop();
  expect(await gateway.recordOf(reader.response)).toMatchObject({ ending });
  await reader.leave();
});

test.each([
  ["'ResponseOutputRefusal' object has no attribute 'text'", 400],
  ['list index out of range', 400],
  ["'NoneType' object has no attribute 'shape'", 500],
])("vLLM's 500 with %j becomes %i", async (message, status) => {
  engine.script = json(500, { error: { message } });
  expect((await gateway.post('/v1/responses', { model: 'other' })).status).toBe(status);
});

test("llama.cpp's 500 for a shared context that is full becomes 503", async () => {
  engine.script = json(500, { error: { message: 'Context size has been exceeded.' } });
  expect(await gateway.recordOf(await gateway.chat({ model: 'l' }))).toMatchObject({
    status: 503,
    ending: 'engine_busy',
  });
});

test('a batch that is abandoned is charged for all its sequences, although each event counts only its own', async () => {
  const event = (i: number) => ({
    choices: [{ index: i % 4, text: 'x' }],
    usage: { prompt_tokens: 100, completion_tokens: 1 + Math.floor(i / 4) },
  });
  const text = Array.from({ length: 32 }, (_, i) => `data: ${JSON.stringify(event(i))}\n\n`).join('');
  const body = { model: 'v', prompt: Array(4).fill('abcd'.repeat(100)), stream_options: { include_usage: true } };
  engine.script = (response) => startStream(response).write(text);
  const reader = new StreamReader(
    await gateway.post('/v1/completions', { ...body, stream: true, stream_interval: 50 }),
  );
  await reader.readEvents(32);
  await reader.leave();
  expect(await gateway.recordOf(reader.response)).toMatchObject({
    ...{ ending: 'cancelled', estimated: true },
    ...{ prompt_tokens: 400, completion_tokens: 32 },
  });
  // With it, an event would be many tokens.
  expect(engine.received.at(-1).body).not.toContain('stream_interval');

  const sum = 'data: {"choices":[],"usage":{"prompt_tokens":404,"completion_tokens":33}}\n\ndata: [DONE]\n\n';
  expect(await recordOfStream(text + sum, '/v1/completions', body)).toMatchObject({
    ...{ estimated: false, prompt_tokens: 404, completion_tokens: 33 },
  });
});
