import { expect, test } from 'vitest';
import { PrefixIndex } from './prefix-index.js';

test('when the last replica to be sent a prompt loses it, the one before is still found', () => {
  const index = new PrefixIndex<string>();
  const prompt = { promptTokens: 128, prefix: { hashes: [1, 2], bytes: 512 } };
  for (const holder of ['first', 'second']) index.record(holder, prompt, { entries: 100, tokens: 1000 });
  const holders = ['second', 'first'].map((loser) => (index.retract(loser, prompt, 0), index.warmest(prompt).holder));
  expect(holders).toEqual(['first', undefined]);
});
