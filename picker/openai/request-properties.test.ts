import fc from 'fast-check';
import { expect, test } from 'vitest';
import { apiFields } from './api-fields.js';
import { engineBody } from './engine-body.js';
import { readRequest } from './request.js';

const settings = { media_hosts: ['images.example'], forward_fields: [] };
const apis = fc.constantFrom(...Object.keys(apiFields));

const words = ['include_usage', 'chat_template', 'url', 'data', 'input', 'user_id', 'toString', 'valueOf', 'true', '7'];
const text = fc.oneof(fc.constantFrom(...words), fc.string({ unit: 'binary', maxLength: 6 }));
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    fc.oneof(text, fc.boolean(), fc.constant(null), fc.integer({ min: -2, max: 500 }), fc.double({ noNaN: true })),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(text, tie('value'), { maxKeys: 3 }),
  ),
}));

const usually = (likely: fc.Arbitrary<unknown>) => fc.oneof({ arbitrary: likely, weight: 6 }, value);
const count = fc.oneof(fc.integer({ min: 1, max: 500 }), value);
const bodies = fc.record(
  {
    model: usually(text),
    stream: usually(fc.boolean()),
    stream_options: usually(fc.record({ include_usage: usually(fc.boolean()), other: value }, { requiredKeys: [] })),
    n: count,
    max_tokens: count,
    ...Object.fromEntries(['messages', 'prompt', 'input', 'metadata', 'user', 'store'].map((key) => [key, value])),
    previous_response_id: usually(text),
    kv_transfer_params: value,
  },
  { requiredKeys: ['model'] },
);

/** The same JSON, as another encoder might write it: with space, escaped letters and trailing zeros. */
function respell(json: unknown, style: { space: string; escapes: boolean; zeros: number }): string {
  const again = (inner: unknown) => style.space + respell(inner, style) + style.space;
  if (Array.isArray(json)) return `[${json.map(again).join()}]`;
  if (typeof json === 'object' && json !== null)
    return `{${Object.entries(json).map(([key, inner]) => `${again(key)}:${again(inner)}`)}}`;
  if (typeof json === 'string' && style.escapes)
    return `"${json.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)}"`;
  const plain = JSON.stringify(json);
  return /^-?\d+$/.test(plain) && style.zeros > 0 ? `${plain}.${'0'.repeat(style.zeros)}` : plain;
}

const texts = fc
  .tuple(bodies, fc.constantFrom('', ' ', '\r\n\t'), fc.boolean(), fc.constantFrom(0, 1, 80))
  .map(([body, space, escapes, zeros]) => respell(body, { space, escapes, zeros }));

test('however a body is spelt, the gateway reads in it what JSON.parse does, and the engine gets the rest of it', () => {
  let accepted = 0;
  const property = fc.property(apis, texts, (api, written) => {
    const [bytes, parsed] = [Buffer.from(written), JSON.parse(written)];
    const request = readRequest(api, bytes, settings);
    if (request.kind === 'refusal') return void expect(request.status).toBe(400);
    accepted++;
    expect(request).toMatchObject({
      model: parsed.model,
      streamed: parsed.stream === true,
      wantsUsage: parsed.stream_options?.include_usage === true,
    });
    expect([request.estimatedPromptTokens, request.sequences].every(Number.isSafeInteger)).toBe(true);
    const isCount = (given: unknown) => Number.isInteger(given) && given >= 1 && given <= 500;
    if (isCount(parsed.n)) expect(request.sequences).toBeGreaterThanOrEqual(parsed.n);
    if (api === 'chat' && isCount(parsed.max_tokens)) expect(request.maxOutputTokens).toBe(parsed.max_tokens);

    const expected = { ...parsed, model: 'served', kv_transfer_params: undefined };
    if (parsed.stream && (api === 'chat' || api === 'completions'))
      expected.stream_options = { ...parsed.stream_options, include_usage: true };
    const sent = engineBody(bytes, request, { servedModel: 'served', usage: 'final', forwardFields: [] });
    expect(JSON.parse(sent.toString())).toEqual(expected);
  });
  fc.assert(property, { seed: 1, numRuns: 600 });
  expect(accepted).toBeGreaterThan(200);
});

const read = (fields: string) => readRequest('chat', Buffer.from(`{"model":"m",${fields}}`), settings);

test('a count that is an object is no count, whatever its keys', () => {
  expect(read('"max_tokens":{"toString":0}')).toMatchObject({ kind: 'request', maxOutputTokens: undefined });
});

test('padding does not hide a count from the reservation', () => {
  const zeros = '0'.repeat(100);
  expect(read(`"n":50.${zeros},"max_tokens":"${zeros}9000"`)).toMatchObject({ sequences: 50, maxOutputTokens: 9000 });
});

test('a count too long to read is reserved for as the largest', () => {
  expect(read(`"max_tokens":"${'0'.repeat(2000)}9"`)).toMatchObject({ maxOutputTokens: 10_000_000 });
});
