import { gzipSync } from 'node:zlib';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { hashApiKey } from '../../common/api-key.js';
import { Gateway } from '../harness/gateway.js';
import { rawHttp } from '../harness/raw-http.js';
import { ScriptedEngine } from '../harness/scripted-engine.js';

let engine: ScriptedEngine;
let gateway: Gateway;
const chat = '/v1/chat/completions';
const as = (key: string) => ({ headers: { authorization: `Bearer ${key}` } });

beforeAll(async () => {
  engine = await ScriptedEngine.start();
  const endpoints = [{ url: engine.url }];
  gateway = await Gateway.start({
    gateway: { max_body_size: '64KiB', timeouts: { upload: '3s' } },
    router: { media_hosts: ['images.example'] },
    keys: [
      { name: 'narrow', sha256: hashApiKey('sk-narrow'), models: ['default'] },
      { name: 'nothing', sha256: hashApiKey('sk-nothing'), models: [] },
    ],
    models: [
      { name: 'm', aliases: ['default'], endpoints },
      { name: 'org/large', endpoints },
      { name: 'unplaced', profiles: [{ name: 'cpu', engine: 'sim' }] },
    ],
  });
});
afterAll(() => Promise.all([gateway.stop(), engine.stop()]));
afterEach(() => expect(engine.received).toEqual([]));

async function expectRefusal(sent: Promise<Response>, status: number, code: string, message = /./) {
  const response = await sent;
  expect({ status: response.status, ...(await response.json()) }).toEqual({
    status,
    error: {
      message: expect.stringMatching(message),
      type: expect.any(String),
      param: expect.toBeOneOf([null, expect.any(String)]),
      code,
    },
  });
  expect(response.headers.get('content-type')).toBe('application/json');
  expect(await gateway.recordOf(response)).toMatchObject({ status, ending: 'refused' });
  return response;
}

describe('a bad body', () => {
  test.each([
    ['is empty', '', 'invalid_json', /empty/],
    ['is cut short', '{"model":"m"', 'invalid_json', /ends too early/],
    ['has a trailing comma', '{"model":"m",}', 'invalid_json', /byte 14/],
    ['is a list', '[{"model":"m"}]', 'invalid_json', /JSON object/],
    ['is not UTF-8', Buffer.from('{"model":"m","x":"\xff"}', 'latin1'), 'invalid_json', /UTF-8/],
    ['nests too deeply', `{"model":"m","x":${'['.repeat(20_000)}${']'.repeat(20_000)}}`, 'invalid_json', /128 levels/],
    ['is compressed without saying so', gzipSync('{"model":"m"}'), 'invalid_json', /UTF-8/],
    ['names no model', '{"messages":[]}', 'missing_model', /model/],
    ['names the model with a number', '{"model":7}', 'invalid_field', /model/],
    ['names two models', '{"model":"m","mod\\u0065l":"org/large"}', 'duplicate_field', /model/],
    [
      'asks for a stream in a way that only the engine would see',
      '{"model":"m","stream":1}',
      'invalid_field',
      /stream/,
    ],
    [
      'has media on a host that is not listed',
      '{"model":"m","messages":[{"content":[{"image_url":{"url":"http://other.example/x"}}]}]}',
      'media_host_not_allowed',
      /images\.example/,
    ],
  ])('that %s gets 400', async (_, body, code, message) => {
    await expectRefusal(gateway.post(chat, body), 400, code, message);
  });

  test('that is compressed gets 400', async () => {
    const sent = gateway.post(chat, gzipSync('{"model":"m"}'), { headers: { 'content-encoding': 'gzip' } });
    await expectRefusal(sent, 400, 'compressed_body', /gzip/);
  });

  test('that is too large gets 413, with or without a length', async () => {
    const body = JSON.stringify({ model: 'm', prompt: 'x'.repeat(65_536) });
    await expectRefusal(gateway.post(chat, body), 413, 'body_too_large', /65536 bytes/);
    const chunked = { method: 'POST', body: new Blob([body]).stream(), duplex: 'half', ...as(gateway.key) };
    await expectRefusal(fetch(gateway.url + chat, chunked), 413, 'body_too_large', /65536 bytes/);
  });
});

describe('keys', () => {
  test.each([
    ['none', {}, 'missing_api_key'],
    ['a wrong one', { authorization: 'Bearer sk-wrong' }, 'invalid_api_key'],
    ['a wrong x-api-key', { 'x-api-key': 'sk-wrong' }, 'invalid_api_key'],
    ['the hash of a good one', { authorization: `Bearer ${hashApiKey('sk-narrow')}` }, 'invalid_api_key'],
  ])('%s gets 401', async (_, headers, code) => {
    await expectRefusal(fetch(gateway.url + chat, { method: 'POST', headers, body: '{"model":"m"}' }), 401, code);
    await expectRefusal(fetch(`${gateway.url}/v1/models`, { headers }), 401, code);
  });

  test('a stranger is refused before sending any of the body', async () => {
    const head = `POST ${chat} HTTP/1.1\r\nhost: x\r\ncontent-length: 60000\r\n\r\n`;
    expect(await rawHttp(gateway.url, head)).toMatch(/^HTTP\/1.1 401/);
  });

  test("a model outside a key's list gets 403, and an empty list allows none", async () => {
    await expectRefusal(gateway.chat({ model: 'org/large' }, as('sk-narrow')), 403, 'model_not_allowed');
    await expectRefusal(gateway.chat({}, as('sk-nothing')), 403, 'model_not_allowed');
  });
});

describe('models', () => {
  const listed = async (key: string) =>
    (await (await gateway.get('/v1/models', as(key))).json()).data.map(({ id }) => id);

  test('the list holds the names and aliases that the key may use', async () => {
    expect(await listed(gateway.key)).toEqual(['m', 'default', 'org/large', 'unplaced']);
    expect(await listed('sk-narrow')).toEqual(['m', 'default']);
    expect(await listed('sk-nothing')).toEqual([]);
  });

  test.each(['org/large', 'org%2Flarge'])('one can be fetched as %s', async (id) => {
    expect(await (await gateway.get(`/v1/models/${id}`)).json()).toMatchObject({ id: 'org/large', object: 'model' });
  });

  test('an unknown one gets 404 and a suggestion that the key may use', async () => {
    await expectRefusal(gateway.chat({ model: 'org/larg' }), 404, 'model_not_found', /did you mean `org\/large`/);
    await expectRefusal(
      gateway.chat({ model: 'org/larg' }, as('sk-narrow')),
      404,
      'model_not_found',
      /one of `m`, `default`$/,
    );
    await expectRefusal(gateway.chat({ model: 'm:adapter' }), 404, 'model_not_found');
    await expectRefusal(gateway.get('/v1/models/%zz'), 404, 'model_not_found');
  });

  test('one without an engine gets 503 and Retry-After', async () => {
    const response = await expectRefusal(gateway.chat({ model: 'unplaced' }), 503, 'no_endpoint');
    expect(response.headers.get('retry-after')).toBe('2');
    expect(await gateway.metric('llmgw_requests_total', { model: 'unplaced', status: '503' })).toBe(1);
  });
});

describe('paths', () => {
  test.each(['/invocations', '/metrics', '/v1/load_lora_adapter', `${chat}/batch`, '/v1/models', '/healthz', '/'])(
    'POST %s gets 404',
    async (path) => void (await expectRefusal(gateway.post(path, { model: 'm' }), 404, 'unknown_url')),
  );

  test('a wrong method gets 404', async () => {
    await expectRefusal(gateway.get(chat), 404, 'unknown_url');
    await expectRefusal(fetch(gateway.url + chat, { method: 'OPTIONS' }), 404, 'unknown_url');
  });

  test.each([`${chat}/../../../invocations`, `${chat}%2f..%2f..%2f..%2finvocations`, `${chat};/x`])(
    '%s leads nowhere',
    async (path) => {
      const request = `POST ${path} HTTP/1.1\r\nhost: x\r\nx-api-key: ${gateway.key}\r\nconnection: close\r\ncontent-length: 13\r\n\r\n{"model":"m"}`;
      expect(await rawHttp(gateway.url, request)).toMatch(/^HTTP\/1.1 404/);
    },
  );

  test('/healthz needs no key', async () => {
    expect(await (await fetch(`${gateway.url}/healthz`)).json()).toEqual({ status: 'ok' });
  });
});

test('a body that never ends gets 408, and its connection is closed', async () => {
  const request = `POST ${chat} HTTP/1.1\r\nhost: x\r\nx-api-key: ${gateway.key}\r\ncontent-length: 100\r\n\r\n{"model"`;
  expect(await rawHttp(gateway.url, request, { untilClosed: true })).toMatch(/^HTTP\/1.1 408.*"request_timeout"/s);
});

describe("Envoy's own refusals are OpenAI errors", () => {
  test.each([
    ['bytes that are not HTTP', 'NOT HTTP\r\n\r\n', 400, 'bad_request'],
    [
      'headers over the limit',
      `GET /healthz HTTP/1.1\r\nhost: x\r\nx: ${'x'.repeat(62_000)}\r\n\r\n`,
      431,
      'bad_request',
    ],
    [
      'an unknown transfer coding',
      `POST ${chat} HTTP/1.1\r\nhost: x\r\ntransfer-encoding: gzip\r\n\r\n`,
      400,
      'bad_request',
    ],
    ['headers that never end', 'GET /healthz HTTP/1.1\r\nhost: x\r\n', 408, 'request_timeout'],
  ])('%s', async (_, request, status, code) => {
    const [head, body] = (await rawHttp(gateway.url, request, { untilClosed: status === 408 })).split('\r\n\r\n');
    expect(head).toMatch(`HTTP/1.1 ${status}`);
    expect(JSON.parse(body).error).toEqual({
      message: expect.any(String),
      type: 'invalid_request_error',
      param: null,
      code,
    });
  });
});
