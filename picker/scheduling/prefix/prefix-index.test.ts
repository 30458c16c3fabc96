import { expect, test } from 'vitest';
import { mix } from '../../../common/random.js';
import { PrefixIndex } from './prefix-index.js';

test('when the last replica to be sent a prompt loses it, the one before is still found', () => {
  const index = new PrefixIndex<string>();
  const prompt = { promptTokens: 128, prefix: { hashes: [1, 2], bytes: 512 } };
  for (const holder of ['first', 'second']) index.record(holder, prompt, { entries: 100, tokens: 1000 });
  const holders = ['second', 'first'].map((loser) => (index.retract(loser, prompt, 0), index.warmest(prompt).holder));
  expect(holders).toEqual(['first', undefined]);
});

test('a replica that is forgotten takes its memory with it, and leaves the others their prompts', () => {
  const index = new PrefixIndex<string>();
  const promptOf = (n: number) => ({
    promptTokens: 2048,
    prefix: { hashes: Array.from({ length: 32 }, (_, block) => mix(32 * n + block)), bytes: 8192 },
  });
  for (let n = 0; n < 5000; n++) index.record(n === 0 ? 'quiet' : 'busy', promptOf(n), { entries: 1e6, tokens: 1e9 });
  const fullBytes = index.bytes;

  index.forget((holder) => holder === 'busy');
  expect([0, 1].map((n) => index.warmest(promptOf(n)).holder)).toEqual(['quiet', undefined]);
  expect(index.bytes).toBeLessThan(fullBytes / 50);

  index.forget(() => true);
  expect([index.warmest(promptOf(0)).holder, index.bytes]).toEqual([undefined, 0]);
});
