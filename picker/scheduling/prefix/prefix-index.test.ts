import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mix } from '../../../common/random.js';
import { PrefixIndex } from './prefix-index.js';

test('when the last replica to be sent a prompt loses it, the one before is still found', () => {
  const index = new PrefixIndex<string>();
  const prompt = { promptTokens: 128, prefix: { hashes: [1, 2], bytes: 512 } };
  for (const holder of ['first', 'second']) index.record(holder, prompt, { entries: 100, tokens: 1000 });
  const holders = ['second', 'first'].map((loser) => (index.retract(loser, prompt), index.warmest(prompt).holder));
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

const roomy = { entries: 1e6, tokens: 1e12 };

/** Two prompts share as many blocks as their texts share letters from the start. */
const spelled = (text: string, promptTokens = 64 * text.length) => ({
  promptTokens,
  prefix: { hashes: [...text].map((_, i) => parseInt(text.slice(0, i + 1), 36)), bytes: 256 * text.length },
});

test('in whatever order prompts are retracted, the index matches as if they had never been recorded', () => {
  const text = fc.stringMatching(/^[ab]{1,4}$/);
  const sent = fc.array(fc.record({ text, retractedAt: fc.option(fc.nat(20), { freq: 2 }) }), { maxLength: 20 });
  const property = fc.property(sent, (prompts) => {
    const [index, clean] = [new PrefixIndex<string>(), new PrefixIndex<string>()];
    const steps = prompts.flatMap(({ text, retractedAt }, at) => [
      { at, run: () => index.record('r', spelled(text), roomy) },
      retractedAt === null
        ? { at, run: () => clean.record('r', spelled(text), roomy) }
        : { at: at + retractedAt, run: () => index.retract('r', spelled(text)) },
    ]);
    for (const { run } of steps.sort((x, y) => x.at - y.at)) run();
    const matches = (one) => prompts.map(({ text }) => one.matchedBlocks('r', spelled(text)));
    expect(matches(index)).toEqual(matches(clean));
  });
  fc.assert(property, { seed: 1 });
});

test.each([1023, 1024, 5000])(
  'a prompt that was served %i times outlasts a retraction, and keeps its size',
  (times) => {
    const index = new PrefixIndex<string>();
    const limits = { entries: 100, tokens: 256 };
    for (let i = 0; i < times; i++) index.record('r', spelled('aa'), limits);
    index.retract('r', spelled('aa'));
    index.record('r', spelled('bb'), limits);
    expect(index.matchedBlocks('r', spelled('aa'))).toBe(2);
  },
);

test('a block of billions of tokens does not fit a small cache', () => {
  const index = new PrefixIndex<string>();
  index.record('r', spelled('a', 2 ** 32), { entries: 100, tokens: 1e6 });
  expect(index.matchedBlocks('r', spelled('a'))).toBe(0);
});
