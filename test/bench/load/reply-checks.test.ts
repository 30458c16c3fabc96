import { expect, test } from 'vitest';
import { problemWith } from './reply-checks.js';

const chat = { promptBytes: 1, tokens: 2, isStreamed: false };
const stream = { ...chat, isStreamed: true };
const vectors = { ...chat, embeddings: { inputs: 2, dimensions: 2 } };
const events = (...texts: string[]) => texts.map((content) => `data: ${JSON.stringify({ content })}\n\n`).join('');
const done = 'data: [DONE]\n\n';

test.for([
  [stream, events('', 'a', '"') + done, undefined],
  [stream, events('', 'a') + done, '1 tokens in place of 2'],
  [stream, events('a', 'b'), 'no [DONE] at the end'],
  [chat, '{"usage":{"completion_tokens":2}}', undefined],
  [chat, '{"usage":{"completion_tokens":2}', 'not a JSON object'],
  [vectors, '{"data":[{"embedding":[1,2]},{"embedding":[1,2]}]}', undefined],
  [vectors, '{"data":[{"embedding":[1,2]},{"embedding":[1]}]}', '1 vectors in place of 2'],
] as const)('a reply is judged by what it carries: %#', ([shape, body, problem]) => {
  expect(problemWith(body, shape)).toBe(problem);
});
