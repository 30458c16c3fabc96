import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { json, ScriptedEngine, startStream, tokenEvent } from '../harness/scripted-engine.js';
import { Sim } from '../harness/sim.js';
import { StreamReader } from '../harness/streams.js';

let engine: ScriptedEngine;
let gateway: Gateway;

beforeAll(async () => {
  engine = await ScriptedEngine.start();
  gateway = await Gateway.start({ models: [{ name: 'm', endpoints: [{ url: engine.url }] }] });
});
afterAll(() => Promise.all([gateway.stop(), engine.stop()]));

const usage = '"usage":{"prompt_tokens":11,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":4}}';
const exact = { ending: 'completed', prompt_tokens: 11, completion_tokens: 7, cached_tokens: 4, estimated: false };
const usageEvent = `data: {"choices":[],${usage}}\n\n`;
const done = 'data: [DONE]\n\n';
const asksForUsage = { stream_options: { include_usage: true } };

async function relay(pieces: (string | Buffer)[], fields = {}) {
  engine.script = async (response) => {
    startStream(response);
    for (const piece of pieces) {
      await new Promise((written) => response.write(piece, written));
      await nextTurn();
    }
    response.end();
  };
  const response = await gateway.chat({ stream: true, ...fields });
  return { response, text: await response.text() };
}

/** The second piece leaves the engine only once the client has the first's opening event, so Envoy sees two chunks. */
async function relayInTwo(opening: string, first: string, second: string, fields = {}) {
  let sendRest = () => {};
  engine.script = (response) => {
    startStream(response).write(opening + first);
    sendRest = () => response.end(second);
  };
  const reader = await new StreamReader(await gateway.chat({ stream: true, ...fields })).readEvents(1);
  sendRest();
  return { response: reader.response, text: await reader.readToEnd() };
}

describe.each([
  ['LF', '\n'],
  ['CRLF', '\r\n'],
])('with %s line endings and a cut at every offset of the last events', (_, newline) => {
  const [comment, metered, last] = [': ping\n\n', usageEvent, done].map((text) => text.replaceAll('\n', newline));
  const tail = comment + metered + last;

  test.each([
    ['a client that asked for usage gets the same bytes', asksForUsage, tail],
    ['any other gets the same bytes less the usage event', {}, comment + last],
  ])('usage is exact, and %s', async (_, fields, expected) => {
    const responses = [];
    for (let cut = 0; cut <= tail.length; cut++) {
      const { response, text } = await relayInTwo(tokenEvent, tail.slice(0, cut), tail.slice(cut), fields);
      expect(text, `cut at ${cut}`).toBe(tokenEvent + expected);
      responses.push(response);
    }
    for (const response of responses) expect(await gateway.recordOf(response)).toMatchObject(exact);
  });
});

test('whatever the text says and wherever the bytes are cut, only the usage event is withheld', async () => {
  const tricky = fc.constantFrom(usage, '"error":{"message":"x"}', 'data: [DONE]', '\\', '"', '\n\n', '}', 'é😀');
  const contents = fc.array(fc.string({ unit: fc.oneof(tricky, fc.string()), maxLength: 4 }), { maxLength: 6 });
  const responses: Response[] = [];
  const property = fc.asyncProperty(contents, fc.array(fc.nat(), { maxLength: 20 }), async (texts, offsets) => {
    const events = texts
      .map((content) => `data: ${JSON.stringify({ choices: [{ content }], usage: null })}\n\n`)
      .join('');
    const bytes = Buffer.from(events + usageEvent + done);
    const cuts = [0, ...new Set(offsets.map((offset) => 1 + (offset % (bytes.length - 1))))].sort((a, b) => a - b);
    const { response, text } = await relay(cuts.map((cut, i) => bytes.subarray(cut, cuts[i + 1])));
    expect(text).toBe(events + done);
    responses.push(response);
  });
  await fc.assert(property, { seed: 3, numRuns: 100 });
  for (const response of responses) expect(await gateway.recordOf(response)).toMatchObject(exact);
});

test.each([
  ['last', `{"choices":[{"finish_reason":"length"}],${usage}}`, '{"choices":[{"finish_reason":"length"}]}'],
  ['first', `{${usage}, "choices":[{"usage":{}}]}`, '{ "choices":[{"usage":{}}]}'],
  ['in the middle', `{"choices":[{"text":"\\\\"}],${usage},"id":"a"}`, '{"choices":[{"text":"\\\\"}],"id":"a"}'],
])('usage that stands %s in an event with choices is cut out of it', async (_, sent, expected) => {
  const { response, text } = await relay([`data: ${sent}\n\n`, done]);
  expect(text).toBe(`data: ${expected}\n\n${done}`);
  expect(await gateway.recordOf(response)).toMatchObject(exact);
});

test("SGLang's flat error event is not taken for success", async () => {
  const { response } = await relay([tokenEvent, 'data: {"object": "error", "message": "x", "code": 500}\n\n', done]);
  expect(await gateway.recordOf(response)).toMatchObject({ ending: 'engine_error' });
});

test('usage that is not UTF-8 is still read', async () => {
  const { response } = await relay([Buffer.from(usageEvent.replace('"prompt_tokens"', '"\xff":0,$&'), 'latin1'), done]);
  expect(await gateway.recordOf(response)).toMatchObject(exact);
});

test('an event without choices and without usage passes', async () => {
  const extra = 'data: {"choices":[],"usage":null,"sglext":{"a":1}}\n\n';
  expect((await relay([extra, usageEvent, done])).text).toBe(extra + done);
});

test('a line of several megabytes passes whole, and the usage after it is read', async () => {
  const huge = `data: {"choices":[{"text":"${'x'.repeat(3_000_000)}"}]}\n\n`;
  const { response, text } = await relay([huge, usageEvent, done]);
  expect(text === huge + done).toBe(true);
  expect(await gateway.recordOf(response)).toMatchObject(exact);
});

test('a last line without a line ending is not lost', async () => {
  const { response, text } = await relay([tokenEvent, usageEvent, 'data: [DONE]']);
  expect(text).toBe(`${tokenEvent}data: [DONE]`);
  expect(await gateway.recordOf(response)).toMatchObject(exact);
});

test('a stream that comes with a length is still edited whole', async () => {
  const body = tokenEvent + usageEvent + done;
  engine.script = json(200, body, { 'content-type': 'text/event-stream', 'content-length': body.length });
  expect(await (await gateway.chat({ stream: true })).text()).toBe(tokenEvent + done);
});

describe('a reply that is not streamed', () => {
  test('has its usage read wherever it is cut', async () => {
    const rest = `"choices":[{"text":${JSON.stringify(usage.replace('11', '99'))}}],${usage},"id":"a"}`;
    const responses = [];
    for (let cut = rest.indexOf(`,${usage}`); cut < rest.length; cut++) {
      let sendRest = () => {};
      engine.script = (response) => {
        response.writeHead(200, { 'content-type': 'application/json' }).write(`{\n\n${rest.slice(0, cut)}`);
        sendRest = () => response.end(rest.slice(cut));
      };
      const reader = await new StreamReader(await gateway.chat()).readEvents(1);
      sendRest();
      expect(await reader.readToEnd()).toBe(`{\n\n${rest}`);
      responses.push(reader.response);
    }
    for (const response of responses) expect(await gateway.recordOf(response)).toMatchObject(exact);
  });

  test('may be larger than any buffer, with its usage first', async () => {
    const body = `{${usage},"data":[${'0.123456,'.repeat(4_000_000)}0]}`;
    engine.script = json(200, body);
    const response = await gateway.post('/v1/embeddings', { model: 'm', input: 'x' });
    expect((await response.text()) === body).toBe(true);
    expect(await gateway.recordOf(response)).toMatchObject(exact);
  });
});

describe('when no usage comes, the record holds a flagged estimate', () => {
  const messages = [{ content: 'x'.repeat(4000) }];
  const roleEvent = 'data: {"choices":[{"index":0,"delta":{"role":"assistant"}}]}\n\n';

  test('a client that leaves after 20 of 500 tokens is charged the prompt and 20, and the engine is told', async () => {
    const before = await gateway.metric('llmgw_estimated_tokens_total', { direction: 'completion' });
    let send = (text: string): unknown => text;
    let engineSawClose = false;
    engine.script = (response) => {
      startStream(response)
        .on('close', () => (engineSawClose = true))
        .write(roleEvent);
      send = (text) => response.write(text);
    };
    const reader = new StreamReader(await gateway.chat({ stream: true, messages, max_tokens: 500 }));
    for (let token = 1; token <= 20; token++) {
      send(tokenEvent);
      await reader.readEvents(1 + token);
    }
    await reader.leave();

    expect(await gateway.recordOf(reader.response)).toMatchObject({
      ending: 'cancelled',
      prompt_tokens: 1000,
      completion_tokens: 20,
      estimated: true,
    });
    expect(await gateway.metric('llmgw_estimated_tokens_total', { direction: 'completion' })).toBe(before + 20);
    await expect.poll(() => engineSawClose).toBe(true);
  });

  test('a client that leaves before any reply is charged the prompt', async () => {
    const leaving = new AbortController();
    engine.script = () => leaving.abort();
    await expect(gateway.chat({ messages }, { signal: leaving.signal })).rejects.toThrow();
    await expect
      .poll(() => gateway.logs({ request_id: engine.received.at(-1)?.headers['x-request-id'] }))
      .toMatchObject([
        { status: 499, ending: 'cancelled', prompt_tokens: 1000, completion_tokens: 0, estimated: true },
      ]);
  });

  test('an engine that ignores the request for usage is charged by its events', async () => {
    const { response } = await relay([roleEvent, tokenEvent.repeat(9), done], { messages });
    const record = await gateway.recordOf(response);
    expect(record).toMatchObject({ ending: 'completed', prompt_tokens: 1000, completion_tokens: 9, estimated: true });
  });
});

test('with continuous usage, an abandoned stream is charged exactly, and the client sees no usage', async () => {
  const sim = await forThisTest(Sim.start());
  const config = { router: { continuous_usage: true }, models: [{ name: 'm', endpoints: [{ url: sim.url }] }] };
  const exactGateway = await forThisTest(Gateway.start(config));
  const reader = await new StreamReader(await exactGateway.chat({ stream: true, max_tokens: 50_000 })).readEvents(21);
  await reader.leave();

  expect(reader.text).not.toContain('usage');
  const record = await exactGateway.recordOf(reader.response);
  const { prompt_tokens, completion_tokens } = await sim.stats();
  expect(record).toMatchObject({ ending: 'cancelled', prompt_tokens, estimated: false });
  expect(record?.completion_tokens).toBeGreaterThanOrEqual(20);
  expect(record?.completion_tokens).toBeLessThanOrEqual(completion_tokens);
});
