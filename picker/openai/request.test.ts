import { describe, expect, test } from 'vitest';
import { editedBody } from './engine-body.js';
import { readRequest } from './request.js';

const read = (fields: object, media_hosts?: string[], forward_fields: string[] = []) =>
  readRequest(
    'input' in fields ? 'embeddings' : 'prompt' in fields ? 'completions' : 'chat',
    Buffer.from(JSON.stringify({ model: 'm', ...fields })),
    { media_hosts, forward_fields },
  );

describe('the prompt estimate', () => {
  const megabyte = 'A'.repeat(1e6);

  test.each([
    ['text at four bytes a token', { prompt: 'x'.repeat(400) }, 100],
    ['token ids exactly', { prompt: [[1, 22, 333], [4444]] }, 4],
    ['tools', { tools: [{ description: 'x'.repeat(40) }] }, 10],
    ['no other field', { input: 'abcd', user: megabyte, seed: 1 }, 1],
    ['an image by allowance', { messages: [{ image_url: { url: `data:image/png;base64,${megabyte}` } }] }, 1024],
    ['audio by allowance', { messages: [{ input_audio: { data: megabyte } }] }, 1024],
    ['text that only begins like a URL as text', { prompt: `data: ${'x'.repeat(994)}` }, 250],
  ])('counts %s', (_, fields, tokens) => {
    expect(read(fields)).toMatchObject({ estimatedPromptTokens: tokens });
  });
});

describe('the prefix key', () => {
  const turn = (content: string) => ({ role: 'user', content: content.repeat(3000) });
  const hashesOf = (fields: object, forwarded?: string[]) => read(fields, undefined, forwarded).prefix.hashes;
  const first = hashesOf({ messages: [turn('a')] });
  const shared = (hashes: number[]) => first.filter((hash, i) => hash === hashes[i]).length;

  test('of a later turn begins with that of the first, whatever the other fields', () => {
    expect(first).toHaveLength(11);
    expect(shared(hashesOf({ temperature: 1, messages: [turn('a'), turn('b')], cache_salt: 'removed' }))).toBe(11);
  });

  test('differs from the start with other tools, or with a salt or adapter that reaches the engine', () => {
    expect(shared(hashesOf({ messages: [turn('a')], tools: [{ name: 'x' }] }))).toBe(0);
    expect(shared(hashesOf({ messages: [turn('a')], cache_salt: 's' }, ['cache_salt']))).toBe(0);
    expect(shared(hashesOf({ messages: [turn('a')], lora_path: 'x' }, ['lora_path']))).toBe(0);
  });

  test('covers the whole of a very long conversation in a few hundred hashes', () => {
    const [a, b] = ['a', 'b'].map((end) => hashesOf({ prompt: 'x'.repeat(19e6) + end.repeat(1e6) }));
    expect(a.length).toBeLessThan(400);
    expect([a[300] === b[300], a.at(-1) === b.at(-1)]).toEqual([true, false]);
  });
});

describe('with media hosts listed', () => {
  const kindOf = (part: unknown) => read({ messages: [{ content: [part] }] }, ['images.example']).kind;

  test.each([
    { image_url: { url: 'https://Images.Example/cat.png' } },
    { image_url: { url: 'data:image/png;base64,AAAA' } },
    { input_audio: { data: 'UklGR+/A'.repeat(1000) } },
    { text: 'see {"url": "http://other.example"}' },
  ])('%j passes', (part) => expect(kindOf(part)).toBe('request'));

  test.each([
    { image_url: { url: 'http://other.example/cat.png' } },
    { video_url: 'http://other.example/cat.mp4' },
    { image_url: { url: 'http://images.example@other.example/' } },
    { image_url: { url: 'http://images.example\\@other.example/' } },
    { image_url: { url: 'http://images.example:8000/' } },
    { image_url: { url: 'file:///cat.png' } },
    { input_audio: { data: 'http://other.example/cat.wav' } },
  ])('%j is refused', (part) => expect(kindOf(part)).toBe('refusal'));

  test("a tool's arguments in Messages are no media, and what follows them is checked", () => {
    const kindFor = (api, ...content) =>
      readRequest(api, Buffer.from(JSON.stringify({ model: 'm', messages: [{ content }] })), {
        media_hosts: [],
        forward_fields: [],
      }).kind;
    const call = { type: 'tool_use', input: { text: 'é}', url: 'https://other.example', more: { image: 'nginx:1' } } };
    const image = { type: 'image', source: { url: 'https://other.example' } };
    expect([kindFor('messages', call), kindFor('messages', call, image), kindFor('chat', call)]).toEqual([
      'request',
      'refusal',
      'refusal',
    ]);
  });

  test('escapes hide nothing, and embeddings are checked too', () => {
    const body = '{"model":"m","input":[{"\\u0069m\\u0061ge" : "\\u0068ttp:\\/\\/other.example"}]}';
    expect(readRequest('chat', Buffer.from(body), { media_hosts: [], forward_fields: [] }).kind).toBe('refusal');
  });
});

test.each([
  ['as-asked', '"stream":true', undefined],
  ['final', '"stream":false', undefined],
  ['final', '"stream":true,"stream_options":{"include_usage":true}', undefined],
  ['final', '"stream":true,"stream_options":null', '"stream":true,"stream_options":{"include_usage":true}'],
  [
    'final',
    '"stream":true,"stream_options":{"include_usage":true,"include_usage":false}',
    '"stream":true,"stream_options":{"include_usage":true,"include_usage":true}',
  ],
  [
    'continuous',
    '"stream":true',
    '"stream":true,"stream_options":{"include_usage":true,"continuous_usage_stats":true}',
  ],
] as const)('under %s usage, %s becomes %s', (usage, fields, expected) => {
  const body = Buffer.from(`{"model":"m",${fields}}`);
  const edited = editedBody(body, readRequest('chat', body, { forward_fields: [] }), {
    servedModel: 'm',
    usage,
    forwardFields: [],
  });
  expect(edited?.join('')).toBe(expected && `{"model":"m",${expected}}`);
});

test.each([
  [{ messages: ['a', 'b'] }, 1, undefined],
  [{ prompt: ['a', 'b'], max_completion_tokens: 1 }, 2, undefined],
  [{ n: 4, max_tokens: 10, max_completion_tokens: 30 }, 4, 30],
  [{ n: 4, max_tokens: '10' }, 4, 10],
  [{ n: null, max_tokens: -1 }, 1, undefined],
  [{ prompt: [1, 2, 3] }, 1, undefined],
  [{ prompt: [[1, 2], [3]], n: 3 }, 6, undefined],
  [{ input: ['a', 'b', 'c'] }, 3, undefined],
])('%j runs %i sequences with a cap of %s', (fields, sequences, maxOutputTokens) => {
  expect(read(fields)).toMatchObject({ sequences, maxOutputTokens });
});

test.each([
  [{ max_tokens: 1 }, true],
  [{ max_tokens: 1, max_completion_tokens: null }, true],
  [{ max_tokens: 1, max_completion_tokens: 30 }, true],
  [{}, false],
  [{ max_tokens: '1' }, false],
  [{ max_tokens: 1, max_completion_tokens: -1 }, false],
  [{ max_tokens: 1, max_completion_tokens: 0 }, false],
  [{ max_tokens: 1, max_completion_tokens: '30_000' }, false],
  [{ prompt: 'a', max_tokens: 1, max_completion_tokens: -1 }, false],
])('every engine keeps to the cap of %j: %s', (fields, isCapped) => {
  expect(read(fields).isCapped).toBe(isCapped);
});

test.each([
  [
    { max_tokens: 2, n_predict: 900 },
    { maxOutputTokens: 900, isCapped: true },
  ],
  [{ max_tokens: 2, n_predict: -1 }, { isCapped: false }],
  [{ n_predict: 1 }, { isCapped: false, maxOutputTokens: 1 }],
  [
    { n: 2, n_cmpl: 8 },
    { sequences: 8, batch: { sequences: 2 }, llamaCppBatch: { sequences: 8 } },
  ],
  [{ n: 8, n_cmpl: 1 }, { sequences: 8 }],
  [{ n_cmpl: '8' }, { status: 400, error: { param: 'n_cmpl' } }],
  [{ n_cmpl: 2 ** 32 + 2 }, { status: 400, error: { param: 'n_cmpl' } }],
])("llama.cpp's own names count where they are forwarded: %j", (fields, expected) => {
  expect(read(fields, undefined, ['n_predict', 'n_cmpl'])).toMatchObject(expected);
});

test("llama.cpp's own names count for nothing where they are removed", () => {
  expect(read({ max_tokens: 2, n_predict: -1, n_cmpl: '8' })).toMatchObject({ isCapped: true, sequences: 1 });
});

test.each([
  [
    { prompt: ['a', [1, 2]], n: 2.9 },
    { prompts: 2, sequences: 4 },
  ],
  [
    { prompt: 'a', n: 3 },
    { prompts: 1, sequences: 3 },
  ],
  [{ prompt: [70, 'a', 71, 'b'] }, undefined],
  [{ prompt: 'a', n: 1.5 }, undefined],
])('%j is billed as the batch %j', (fields, batch) => {
  expect(read(fields).batch).toEqual(batch);
});

test.each([
  ['in quotes', '"8"'],
  ['a boolean', 'true'],
  ['a list', '[8]'],
  ['2 to llama.cpp, which keeps 32 bits', '4294967298'],
  ['negative, and 2 to llama.cpp', '-4294967294'],
  ['infinite', '1e999'],
  ['too long to read', `8.${'0'.repeat(2000)}`],
])('an `n` that is %s is refused', (_, n) => {
  const refusal = readRequest('chat', Buffer.from(`{"model":"m","n":${n}}`), { forward_fields: [] });
  expect(refusal).toMatchObject({ status: 400, error: { code: 'invalid_field', param: 'n' } });
});
