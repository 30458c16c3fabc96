import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import OpenAI from 'openai';
import { pino } from 'pino';
import { describe, expect, it, onTestFinished } from 'vitest';
import { VirtualClock } from '../../../common/virtual-clock.js';
import { defaultEngineSettings } from '../model/settings.js';
import { Simulator } from '../simulator.js';
import { stepClock } from '../step-clock.js';
import { startServer } from './server.js';

const CHAT = '/v1/chat/completions';
const hello = { model: 'demo', messages: [{ role: 'user', content: 'Hello' }] };
const log = pino({ enabled: false });
const flatOut = { ...defaultEngineSettings, tokenMs: 0, prefillTokensPerSec: 0 };
const defaults = { ...flatOut, model: 'demo', maxModelLen: 4096, defaultMaxTokens: 12, seed: 1 };

async function start(settings = {}, clock = stepClock) {
  const server = await startServer(
    new Simulator({ ...defaults, ...settings }, clock),
    { host: '127.0.0.1', port: 0 },
    log,
  );
  onTestFinished(() => server.close());
  const get = (path, init = {}) => fetch(server.url + path, init);
  const post = (path, body, init = {}) =>
    get(path, { method: 'POST', body: typeof body === 'string' ? body : JSON.stringify(body), ...init });
  return {
    url: server.url,
    get,
    post,
    chat: async (fields = {}) => (await post(CHAT, { ...hello, ...fields })).json(),
    stream: (fields = {}) => post(CHAT, { ...hello, stream: true, ...fields }),
    stats: async () => (await get('/sim/stats')).json(),
    setFaults: (faults) => get('/sim/faults', { method: 'PUT', body: JSON.stringify(faults) }),
    client: new OpenAI({ baseURL: `${server.url}/v1`, apiKey: 'unused', maxRetries: 0 }),
  };
}

function parseEvents(text) {
  const payloads = text
    .split('\n\n')
    .filter(Boolean)
    .map((event) => event.replace(/^data: /, ''));
  return payloads.map((payload) => (payload === '[DONE]' ? payload : JSON.parse(payload)));
}

const eventsOf = async (response) => parseEvents(await (await response).text());
const cachedTokens = (reply) => reply.usage.prompt_tokens_details.cached_tokens;
const until = (read) => expect.poll(read, { timeout: 20_000, interval: 5 });

describe('chats and completions', () => {
  it('generate exactly the cap, or else the default length, in text that varies and says it is simulated', async () => {
    const { chat } = await start();
    const [capped, first, second] = [
      await chat({ max_tokens: 9, max_completion_tokens: 5 }),
      await chat(),
      await chat(),
    ];
    expect(capped).toMatchObject({ choices: [{ finish_reason: 'length' }], usage: { completion_tokens: 5 } });
    expect(first).toMatchObject({ choices: [{ finish_reason: 'stop' }], usage: { completion_tokens: 12 } });
    expect(first.choices[0].message.content).toMatch(/^Simulated reply:( [a-z]{3}){8}$/);
    expect(second.choices[0].message.content).not.toBe(first.choices[0].message.content);
  });

  it('stream a role, one event a token, the usage if asked for, and [DONE]', async () => {
    const { stream } = await start();
    expect(await eventsOf(stream({ max_tokens: 2, stream_options: { include_usage: true } }))).toMatchObject([
      { object: 'chat.completion.chunk', model: 'demo', choices: [{ delta: { role: 'assistant', content: '' } }] },
      { choices: [{ delta: { content: 'Simu' }, finish_reason: null }] },
      { choices: [{ delta: { content: 'late' }, finish_reason: 'length' }] },
      { choices: [], usage: { prompt_tokens: 7, completion_tokens: 2, total_tokens: 9 } },
      '[DONE]',
    ]);
    expect(await (await stream()).text()).not.toContain('usage');
  });

  it('put running usage in every event when asked to', async () => {
    const { stream } = await start();
    const stream_options = { include_usage: true, continuous_usage_stats: true };
    const events = await eventsOf(stream({ max_tokens: 3, stream_options }));
    expect(events.slice(0, -1).map((event) => event.usage.completion_tokens)).toEqual([0, 1, 2, 3, 3]);
  });

  it('send the headers of a stream before any token exists', async () => {
    const clock = new VirtualClock();
    const { stream, stats } = await start({}, clock);
    const response = await stream({ max_tokens: 1 });
    expect(response.headers.get('content-type')).toContain('text/event-stream');
    expect(await stats()).toMatchObject({ running: 1, completion_tokens: 0 });
    clock.runUntilIdle();
    expect(await eventsOf(response)).toHaveLength(3);
  });

  it('stream several choices that the openai client can assemble', async () => {
    const { client } = await start();
    const request = { ...hello, n: 3, max_tokens: 6, stream_options: { include_usage: true } };
    const reply = await client.chat.completions.stream(request).finalChatCompletion();
    expect(reply.choices.map((choice) => choice.message.content.length)).toEqual([24, 24, 24]);
    expect(reply.usage).toMatchObject({ prompt_tokens: 7, completion_tokens: 18 });
  });

  it('count token-id prompts exactly, and answer each prompt of a list', async () => {
    const { post } = await start();
    const reply = await (await post('/v1/completions', { prompt: [[1, 2, 3], [4]], n: 2, max_tokens: 1 })).json();
    expect(reply.choices.map((choice) => choice.index)).toEqual([0, 1, 2, 3]);
    expect(reply.usage).toMatchObject({ prompt_tokens: 4, completion_tokens: 4 });
    expect(await eventsOf(post('/v1/completions', { prompt: [1, 2], max_tokens: 1, stream: true }))).toMatchObject([
      { object: 'text_completion', choices: [{ text: 'Simu', finish_reason: 'length' }] },
      '[DONE]',
    ]);
  });

  it('charge a 12 MB image as a fixed number of tokens', async () => {
    const { chat } = await start();
    const image = { type: 'image_url', image_url: { url: `data:image/png;base64,${'A'.repeat(12e6)}` } };
    const reply = await chat({ messages: [{ role: 'user', content: [{ type: 'text', text: 'Hello' }, image] }] });
    expect(reply.usage.prompt_tokens).toBe(7 + 576);
  });

  it('accept unknown parts and null content', async () => {
    const { chat } = await start();
    const messages = [
      { role: 'user', content: [{ type: 'hologram', depth: 3 }, 5, null] },
      { role: 'assistant', content: null, tool_calls: [{ id: 'a' }] },
      { role: 'tool' },
    ];
    expect((await chat({ messages })).choices).toHaveLength(1);
  });
});

describe('the prefix cache', () => {
  it('covers the reply when it comes back as an assistant turn', async () => {
    const { chat } = await start();
    const first = await chat({ max_tokens: 100 });
    const second = await chat({ messages: [...hello.messages, first.choices[0].message, hello.messages[0]] });
    expect([cachedTokens(first), cachedTokens(second)]).toEqual([0, 96]);
  });

  it('is shared only within a salt, and only up to the first difference', async () => {
    const { chat } = await start();
    const text = 'é'.repeat(100);
    const hits = async (cache_salt, content = text) =>
      cachedTokens(await chat({ cache_salt, messages: [{ role: 'user', content }] }));
    expect([await hits('a'), await hits('a'), await hits('b'), await hits(undefined)]).toEqual([0, 48, 0, 0]);
    expect([await hits('a', `è${text}`), await hits('a', `${text.slice(60)}è${text}`)]).toEqual([0, 16]);
  });
});

describe('embeddings', () => {
  it('are the same unit vectors in base64 and as floats', async () => {
    const { client } = await start();
    const list = await client.embeddings.create({ model: 'demo', input: ['one', 'two'], dimensions: 8 });
    const one = await client.embeddings.create({
      model: 'demo',
      input: 'one',
      dimensions: 8,
      encoding_format: 'float',
    });
    expect(list.data[0].embedding).toEqual(one.data[0].embedding);
    expect(list.data[1].embedding).not.toEqual(one.data[0].embedding);
    expect(one.data[0].embedding).toHaveLength(8);
    expect(Math.hypot(...one.data[0].embedding)).toBeCloseTo(1);
    expect(list.usage).toMatchObject({ prompt_tokens: 2, total_tokens: 2 });
  });
});

describe('refusals', () => {
  const overlong = [{ role: 'user', content: 'word'.repeat(5000) }];
  const toolsOf = (depth) => `{"messages":[{"role":"user"}],"tools":${'['.repeat(depth)}${']'.repeat(depth)}}`;

  it.each([
    ['an unknown model', CHAT, { ...hello, model: 'other' }, 404, 'model'],
    ['a prompt longer than the context', CHAT, { messages: overlong, stream: true }, 400, 'input_tokens'],
    ['a cap that leaves no room for the prompt', CHAT, { ...hello, max_tokens: 4095 }, 400, 'input_tokens'],
    ['a cap longer than the context', CHAT, { ...hello, max_tokens: 5000 }, 400, 'max_tokens'],
    ['stream options without a stream', CHAT, { ...hello, stream_options: {} }, 400, 'stream_options'],
    ['an empty salt', CHAT, { ...hello, cache_salt: '' }, 400, 'body.cache_salt'],
    ['a chat without messages', CHAT, {}, 400, 'body.messages'],
    ['malformed JSON', CHAT, '{bad', 400, 'body'],
    ['tools just too deep', CHAT, toolsOf(256), 400, 'body'],
    ['bottomless tools', CHAT, toolsOf(100_000), 400, 'body'],
    ['too many choices', '/v1/completions', { prompt: ['a', 'b'], n: 65 }, 400, 'prompt'],
    ['an empty input', '/v1/embeddings', { input: [] }, 400, 'input'],
  ])('name the field at fault for %s', async (_, path, body, code, param) => {
    const { post, stats } = await start();
    const response = await post(path, body);
    const type = code === 404 ? 'NotFoundError' : 'BadRequestError';
    expect(response.status).toBe(code);
    expect(await response.json()).toEqual({ error: { message: expect.any(String), type, param, code } });
    expect(await stats()).toMatchObject({ received: 1, completed: 0, aborted: 0 });
  });

  it('meet a body over 64 MiB', async () => {
    const { post } = await start();
    expect((await post(CHAT, ' '.repeat(64 * 2 ** 20 + 1))).status).toBe(413);
  });

  it('meet an unknown path or method', async () => {
    const { get } = await start();
    expect([(await get('/v1/nothing')).status, (await get(CHAT)).status]).toEqual([404, 405]);
  });

  it('meet a missing or wrong key, under /v1 only', async () => {
    const { get, chat, stats } = await start({ apiKey: 'secret' });
    const statusWith = async (key) => (await get('/v1/models', { headers: { authorization: `Bearer ${key}` } })).status;
    expect(await chat()).toEqual({ error: 'Unauthorized' });
    expect([await statusWith('wrong'), await statusWith('secret')]).toEqual([401, 200]);
    expect([(await get('/health')).status, (await get('/metrics')).status]).toEqual([200, 200]);
    expect(await stats()).toMatchObject({ received: 1 });
  });

  it('explain a port that is in use', async () => {
    const port = Number(new URL((await start()).url).port);
    await expect(startServer(new Simulator(defaults, stepClock), { host: '127.0.0.1', port }, log)).rejects.toThrow(
      `Cannot listen on port ${port} of 127.0.0.1: it is in use.`,
    );
  });
});

describe('a disconnect', () => {
  it.each([true, false])('aborts running and queued requests, with stream %s', async (stream) => {
    const { post, stats } = await start({ slots: 1 }, new VirtualClock());
    const controller = new AbortController();
    const replies = [1, 2].map(async () =>
      (await post(CHAT, { ...hello, stream }, { signal: controller.signal })).text(),
    );
    await until(stats).toMatchObject({ running: 1, waiting: 1 });
    controller.abort();
    await Promise.allSettled(replies);
    await until(stats).toMatchObject({ received: 2, running: 0, waiting: 0, completed: 0, aborted: 2 });
  });
});

describe('reports', () => {
  it('give the context length that memory allows', async () => {
    const { client } = await start({ kvTokens: 1024 });
    expect((await client.models.list()).data).toMatchObject([{ id: 'demo', owned_by: 'vllm', max_model_len: 1024 }]);
  });

  it("use vLLM's metric names and labels", async () => {
    const clock = new VirtualClock();
    const { get, stream } = await start({ slots: 1, kvTokens: 160, tokenMs: 10 }, clock);
    const streams = [await stream({ max_tokens: 2 }), await stream(), await stream()];
    clock.advance(30);
    const labels = '{engine="0",model_name="demo"}';
    expect((await (await get('/metrics')).text()).split('\n')).toEqual(
      expect.arrayContaining([
        `vllm:num_requests_running${labels} 1`,
        `vllm:num_requests_waiting${labels} 1`,
        `vllm:kv_cache_usage_perc${labels} 0.1`,
        `vllm:prompt_tokens_total${labels} 14`,
        `vllm:generation_tokens_total${labels} 3`,
        `vllm:prefix_cache_queries_total${labels} 14`,
        `vllm:prefix_cache_hits_total${labels} 0`,
        'vllm:request_success_total{engine="0",finished_reason="length",model_name="demo"} 1',
        expect.stringMatching(/^vllm:cache_config_info\{block_size="16",.*num_gpu_blocks="10"\} 1$/),
      ]),
    );
    clock.runUntilIdle();
    await Promise.all(streams.map(eventsOf));
  });
});

describe('faults', () => {
  it('are replaced as a whole, and kept when the new ones are invalid', async () => {
    const { get, setFaults } = await start({ faults: { unhealthy: true } });
    expect((await get('/health')).status).toBe(503);
    await setFaults({ status: 429 });
    const refused = await setFaults({ stal: true, slow: 1 });
    expect(refused.status).toBe(400);
    expect((await refused.json()).error.message).toContain('`stal`, `slow`');
    expect(await (await get('/sim/faults')).json()).toEqual({ status: 429 });
    expect((await get('/health')).status).toBe(200);
  });

  it('fail every inference request with a status until cleared', async () => {
    const { post, stream, setFaults } = await start({ faults: { status: 503 } });
    expect((await post('/v1/embeddings', { input: 'a' })).status).toBe(503);
    expect(await (await stream()).json()).toMatchObject({ error: { type: 'ServiceUnavailableError', code: 503 } });
    await setFaults({});
    expect((await eventsOf(stream())).at(-1)).toBe('[DONE]');
  });

  it.each([
    [0, 0],
    [3, 4],
  ])('cut the connection after %i tokens have been delivered', async (tokens, events) => {
    const { url, stats } = await start({ faults: { cut_after_tokens: tokens } });
    const request = httpRequest(url + CHAT, { method: 'POST' }).end(JSON.stringify({ ...hello, stream: true }));
    const [response] = await once(request, 'response');
    let text = '';
    response.on('data', (chunk) => (text += chunk));
    await expect(once(response, 'end')).rejects.toThrow('aborted');
    expect(parseEvents(text)).toHaveLength(events);
    expect(await stats()).toMatchObject({ running: 0, completed: 0, aborted: 1 });
  });

  it('end a stream cleanly but without [DONE]', async () => {
    const { stream } = await start({ faults: { end_after_tokens: 2 } });
    const events = await eventsOf(stream());
    expect(events.map((event) => event.choices[0].delta.content)).toEqual(['', 'Simu', 'late']);
  });

  it('send an error event and [DONE], without usage', async () => {
    const { stream } = await start({ faults: { error_after_tokens: 1 } });
    const events = await eventsOf(stream({ stream_options: { include_usage: true } }));
    expect(events.slice(2)).toMatchObject([{ error: { type: 'InternalServerError', code: 500 } }, '[DONE]']);
  });

  it('break replies that are not streamed too', async () => {
    const { chat, setFaults } = await start({ faults: { error_after_tokens: 2 } });
    expect(await chat()).toMatchObject({ error: { code: 500 } });
    await setFaults({ end_after_tokens: 2 });
    await expect(chat()).rejects.toThrow(SyntaxError);
    await setFaults({ cut_after_tokens: 2 });
    await expect(chat()).rejects.toThrow('fetch failed');
  });

  it('stall an engine that still looks healthy, and let it carry on', async () => {
    const { get, stream, stats, setFaults } = await start({ faults: { stall: true } });
    const response = await stream();
    expect((await get('/health')).status).toBe(200);
    expect(await stats()).toMatchObject({ running: 1, prompt_tokens: 0, completion_tokens: 0 });
    await setFaults({});
    expect((await eventsOf(response)).at(-1)).toBe('[DONE]');
    expect(await stats()).toMatchObject({ running: 0, completed: 1, prompt_tokens: 7, completion_tokens: 12 });
  });

  it('make /metrics fail, come back empty, or hang while other routes answer', async () => {
    const { get, chat, setFaults } = await start({ faults: { metrics: 'error' } });
    expect((await get('/metrics')).status).toBe(500);
    await setFaults({ metrics: 'empty' });
    expect(await (await get('/metrics')).text()).toBe('');
    await setFaults({ metrics: 'hang' });
    const controller = new AbortController();
    const scrape = get('/metrics', { signal: controller.signal });
    await chat();
    controller.abort();
    await expect(scrape).rejects.toThrow('aborted');
  });
});
