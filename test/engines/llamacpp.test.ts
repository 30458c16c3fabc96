import OpenAI from 'openai';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Admin } from '../harness/admin.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { startLlamaCpp } from '../harness/llamacpp.js';

const apiKey = 'engine-secret';
let chatEngine: Awaited<ReturnType<typeof startLlamaCpp>>;
let embeddingEngine: typeof chatEngine;
let gateway: Gateway;
let client: OpenAI;

beforeAll(async () => {
  [chatEngine, embeddingEngine] = await Promise.all([
    startLlamaCpp({ alias: 'tiny', apiKey, contextTokens: 8192 }),
    startLlamaCpp({ alias: 'embedder', apiKey, embeddings: true }),
  ]);
  const flags = ['--engine', chatEngine.url, '--engine', embeddingEngine.url];
  gateway = await Gateway.start(undefined, flags, { LLMGW_ENGINE_API_KEY: apiKey });
  client = new OpenAI({ baseURL: `${gateway.url}/v1`, apiKey: gateway.key, maxRetries: 0 });
});
afterAll(() => Promise.all([gateway.stop(), chatEngine.stop(), embeddingEngine.stop()]));

const chat = { model: 'tiny', messages: [{ role: 'user' as const, content: 'Hello there' }], max_tokens: 12 };
const completion = { model: 'tiny', prompt: 'Once upon a time', max_tokens: 7 };

async function collect<Chunk>(stream: AsyncIterable<Chunk>) {
  const chunks = [];
  for await (const chunk of stream) chunks.push(chunk);
  return chunks;
}

/** What the token metrics gain from one request, which must be its own usage. */
async function metered<Reply>(
  model: string,
  send: () => { withResponse(): Promise<{ data: Reply; response: Response }> },
) {
  const read = async () => ({
    prompt_tokens: await gateway.metric('llmgw_tokens_total', { model, direction: 'prompt' }),
    completion_tokens: await gateway.metric('llmgw_tokens_total', { model, direction: 'completion' }),
  });
  const before = await read();
  const { data, response } = await send().withResponse();
  const reply = Symbol.asyncIterator in data ? await collect(data) : data;
  expect(await gateway.recordOf(response)).toMatchObject({ ending: 'completed', estimated: false });
  const after = await read();
  const gained = {
    prompt_tokens: after.prompt_tokens - before.prompt_tokens,
    completion_tokens: after.completion_tokens - before.completion_tokens,
  };
  return { reply, gained };
}

test('the engines are discovered, and their metrics keep the contract', async () => {
  expect((await client.models.list()).data.map(({ id }) => id)).toEqual(['tiny', 'embedder']);
  expect((await client.models.retrieve('tiny')).id).toBe('tiny');
  expect(await gateway.metric('llmgw_endpoint_info', { engine: 'llamacpp' })).toBe(2);
  await expect.poll(() => gateway.metric('llmgw_endpoint_metrics_stale')).toBe(0);
});

describe("the official client is served, and the token metrics equal the engine's usage", () => {
  test('chat', async () => {
    const { reply, gained } = await metered('tiny', () => client.chat.completions.create(chat));
    expect(reply.choices[0].message.content).toHaveLength(12);
    expect(reply.usage).toMatchObject({ ...gained, completion_tokens: 12 });
  });

  test('streamed chat, with usage', async () => {
    const request = { ...chat, stream: true as const, stream_options: { include_usage: true } };
    const { reply, gained } = await metered('tiny', () => client.chat.completions.create(request));
    expect(reply.map(({ choices }) => choices[0]?.delta.content ?? '').join('')).toHaveLength(12);
    expect(reply.at(-1).usage).toMatchObject({ ...gained, completion_tokens: 12 });
    expect(await gateway.metric('llmgw_cached_tokens_total')).toBe(
      reply.at(-1).usage.prompt_tokens_details.cached_tokens,
    );
    expect(await gateway.metric('llmgw_ttft_seconds_count')).toBe(1);
  });

  test('streamed chat, without usage', async () => {
    const whole = await metered('tiny', () => client.chat.completions.create(chat));
    const { reply, gained } = await metered('tiny', () => client.chat.completions.create({ ...chat, stream: true }));
    expect(reply.filter(({ usage, choices }) => usage || choices.length === 0)).toEqual([]);
    expect(whole.reply.usage).toMatchObject(gained);
  });

  test('completions, whose streamed finish reason shares its event with the usage', async () => {
    const whole = await metered('tiny', () => client.completions.create(completion));
    expect(whole.reply.usage).toMatchObject({ ...whole.gained, completion_tokens: 7 });
    const { reply, gained } = await metered('tiny', () => client.completions.create({ ...completion, stream: true }));
    expect(reply.at(-1).choices[0].finish_reason).toBe('length');
    expect(reply.at(-1)).not.toHaveProperty('usage');
    expect(gained).toEqual(whole.gained);
  });

  test('embeddings', async () => {
    const request = { model: 'embedder', input: ['one', 'another'] };
    const { reply, gained } = await metered('embedder', () => client.embeddings.create(request));
    expect(reply.data.map(({ embedding }) => embedding.length)).toEqual([64, 64]);
    expect(gained).toEqual({ prompt_tokens: reply.usage.prompt_tokens, completion_tokens: 0 });
  });

  test("in all, they equal the engine's own counter", async () => {
    const generated = (await chatEngine.metrics()).get('llamacpp:tokens_predicted_total');
    expect(await gateway.metric('llmgw_tokens_total', { model: 'tiny', direction: 'completion' })).toBe(generated);
  });
});

describe.each([false, true])('where llama.cpp counts one sequence of several (streamed: %s)', (stream) => {
  const prompt = ['Hello', ...['a', 'b', 'c'].map((letter) => letter.repeat(400))];
  test.each([
    ['a batch of prompts', '/v1/completions', { prompt }, 301],
    ['two completions', '/v1/completions', { prompt: 'Hello', n: 2 }, 5],
    ['two choices of a chat', '/v1/chat/completions', { ...chat, n: 2 }, 11],
  ])('%s is charged near what it generated', async (_, path, fields, leastPromptTokens) => {
    const generated = async () => (await chatEngine.metrics()).get('llamacpp:tokens_predicted_total') ?? NaN;
    const before = await generated();
    const response = await gateway.post(path, { model: 'tiny', ...fields, stream, max_tokens: 100 });
    await response.text();
    const record = await gateway.recordOf(response);
    expect(record).toMatchObject({ ending: 'completed', estimated: true });
    expect(record.prompt_tokens).toBeGreaterThanOrEqual(leastPromptTokens);
    expect(Math.abs(record.completion_tokens / ((await generated()) - before) - 1)).toBeLessThan(0.15);
  });
});

test.each([2 + 2 ** 32, 2 - 2 ** 32])('llama.cpp reads an `n` of %i as 2, so the gateway refuses it', async (n) => {
  const direct = new OpenAI({ baseURL: `${chatEngine.url}/v1`, apiKey, maxRetries: 0 });
  expect((await direct.chat.completions.create({ ...chat, n })).choices).toHaveLength(2);
  await expect(client.chat.completions.create({ ...chat, n })).rejects.toMatchObject({ status: 400, param: 'n' });
});

test('`n_predict` cannot outrun `max_tokens`', async () => {
  const reply = await client.chat.completions.create({ ...chat, max_tokens: 2, n_predict: 9 });
  expect(reply.usage?.completion_tokens).toBe(2);
});

test('where `n_predict` and `n_cmpl` are forwarded, what they generate is reserved and charged', async () => {
  const engine = await forThisTest(startLlamaCpp({ alias: 'tiny' }));
  const router = { forward_fields: ['n_predict', 'n_cmpl'] };
  const models = [{ name: 'tiny', endpoints: [{ url: engine.url, engine: 'llamacpp' }] }];
  const forwarding = await forThisTest(Gateway.start({ router, models }));
  const fields = { ...chat, max_tokens: 1, n_predict: 100, n_cmpl: 2 };
  const { sending } = await new Admin(forwarding.announced).createKey({ tpm: 200 });
  expect((await (await forwarding.chat(fields, sending)).json()).error.message).toContain('can never fit');

  const generated = async () => (await engine.metrics()).get('llamacpp:tokens_predicted_total') ?? NaN;
  for (const [choices, tokens] of [
    [{ n_cmpl: 2 }, 200],
    [{ n: 1000, n_cmpl: 2, stream: true }, 200],
    [{ n: 8, n_cmpl: 1 }, 100],
  ] as const) {
    const before = await generated();
    const response = await forwarding.chat({ ...fields, ...choices });
    await response.text();
    expect((await generated()) - before).toBe(tokens);
    expect(Math.abs((await forwarding.recordOf(response)).completion_tokens / tokens - 1)).toBeLessThan(0.15);
  }
});

test.each([{ max_tokens: '1' }, { max_tokens: 1, max_completion_tokens: -1 }])(
  'llama.cpp runs past %j, so that is no cap to reserve by',
  async (caps) => {
    let text = '';
    for await (const { choices } of await client.chat.completions.create({ ...chat, ...caps, stream: true })) {
      text += choices[0].delta.content ?? '';
      if (text.length >= 20) break;
    }
    expect(text.length).toBeGreaterThanOrEqual(20);
    await expect.poll(async () => (await chatEngine.metrics()).get('llamacpp:requests_processing')).toBe(0);
  },
);

test('streams in quick succession never meet a connection that the engine has closed', async () => {
  const stream = async () => (await gateway.chat({ model: 'tiny', stream: true, max_tokens: 1 })).text();
  await Promise.all(
    Array.from({ length: 4 }, async () => {
      for (let i = 0; i < 100; i++) expect(await stream()).toContain('[DONE]');
    }),
  );
});

test("bad input is the client's error, even where llama.cpp answers 500, and the breaker stays closed", async () => {
  const image = { type: 'image_url', image_url: { url: 'data:image/png;base64,AAAA' } };
  const responses = [
    await gateway.chat({ model: 'tiny', messages: [{ content: 'no role' }] }),
    await gateway.chat({ model: 'tiny', tools: [{}] }),
    await gateway.chat({ model: 'tiny', messages: [{ role: 'user', content: [image] }] }),
    await gateway.chat({ model: 'tiny', messages: [{ role: 'user', content: '\ud800' }] }),
    await gateway.chat({ model: 'tiny', json_schema: {}, grammar: 'root ::= "a"' }),
    await gateway.chat({ model: 'tiny', reasoning_format: 'x' }),
    await gateway.post('/v1/messages/count_tokens', { model: 'tiny' }),
    await gateway.post('/v1/embeddings', { model: 'embedder', input: [] }),
    await gateway.post('/v1/embeddings', { model: 'embedder', input: 'x'.repeat(9000) }),
  ];
  for (const response of responses)
    expect(await gateway.recordOf(response)).toMatchObject({ status: 400, ending: 'rejected' });
  const overflow = client.completions.create({ ...completion, prompt: 'x'.repeat(9000) });
  await expect(overflow).rejects.toMatchObject({ status: 400, code: 'context_length_exceeded' });
  expect(await gateway.metric('llmgw_replicas', { state: 'ready' })).toBe(2);
});

test("one key's 500s leave the breaker closed for another that has been served", async () => {
  const other = await new Admin(gateway.announced).createKey();
  await gateway.recordOf(await gateway.chat(chat));
  // It forces a byte that is not UTF-8.
  const odd = { ...chat, logit_bias: { 200: 1e8 } };
  for (let i = 0; i < 6; i++)
    expect(await gateway.recordOf(await gateway.chat(odd, other.sending))).toMatchObject({ ending: 'engine_error' });
  expect(await gateway.metric('llmgw_replicas', { state: 'ready' })).toBe(2);
});

test('a client that leaves stops the generation', async () => {
  const decoded = async () => (await chatEngine.metrics()).get('llamacpp:n_decode_total') ?? NaN;
  const before = await decoded();
  // Minutes of work, so that it cannot be over by the time that a slow client leaves.
  const prompt = Array(64).fill(completion.prompt);
  const stream = await client.completions.create({ ...completion, prompt, max_tokens: 8000, stream: true });
  for await (const chunk of stream) if (chunk.choices[0].text) break;
  await expect.poll(async () => (await chatEngine.metrics()).get('llamacpp:requests_processing')).toBe(0);
  expect((await chatEngine.metrics()).get('llamacpp:requests_deferred')).toBe(0);
  // A step decodes for both slots.
  expect((await decoded()) - before).toBeLessThan((prompt.length * 8000) / 4);
});
