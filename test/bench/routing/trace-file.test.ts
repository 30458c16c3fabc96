import { expect, test } from 'vitest';
import { parseTrace } from './trace-file.js';

const azure =
  'TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.5000000,600,44\n2023-11-16 18:15:48.0,10,7\n';
const row = (timestamp: unknown, ids: number[]) =>
  JSON.stringify({ timestamp, input_length: 1000, output_length: 5, hash_ids: ids });

test.each([
  ['as published', azure],
  ['with a byte-order mark and CRLF', `\ufeff${azure.replaceAll('\n', '\r\n')}`],
  ['with semicolons, quotes and an empty row', `${azure.replaceAll(',', ';').replace('600', '"600"')};;\n`],
])("Azure's format %s gives requests that share nothing", (_, text) => {
  expect(parseTrace('t', text).requests).toEqual([
    { atMs: 0, promptTokens: 600, outputTokens: 44, blockIds: [-1, -2] },
    { atMs: 1500, promptTokens: 10, outputTokens: 7, blockIds: [-3] },
  ]);
});

test("Mooncake's requests with one timestamp are spread up to the next, in their order", () => {
  const { requests } = parseTrace('t', [row(1000, [0, 1]), row('1000', [0, 2]), row(4000, [0, 3])].join('\n'));
  expect(requests.map(({ blockIds }) => blockIds[1])).toEqual([1, 2, 3]);
  const [first, second, third] = requests.map(({ atMs }) => atMs);
  expect([first < second, second < third, third]).toEqual([true, true, 3000]);
});

test.each([
  [`${row(0, [0])}\n{"timestamp": 1}`, 't:2: `input_length` is missing or not valid'],
  [`${row(0, [0])}\n{"time`, 't:2: this is not a JSON object'],
  [azure.replace('600', 'many'), 't:2: `contexttokens` is missing or not valid'],
  [azure.replace('600', '1,600'), 't:2: expected 3 fields'],
  [azure.replace('2023-11-16', '01/02/2023'), 't:2: `timestamp` is missing or not valid'],
  ['a,b\n1,2', 't:1: give Mooncake'],
  ['', 't:1: give Mooncake'],
])('a bad file names its line: %#', (text, message) => {
  expect(() => parseTrace('t', text)).toThrow(message);
});
