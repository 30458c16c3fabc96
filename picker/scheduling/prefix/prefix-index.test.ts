import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mix } from '../../../common/random.js';
import { PrefixIndex } from './prefix-index.js';

test('when the last replica to be sent a prompt loses it, the one before is still found', () => {
  const index = new PrefixIndex<string>();
  const prompt = { promptTokens: 128, prefix: { hashes: [1, 2], bytes: 512 } };
  const retractions = ['first', 'second'].map((holder) => index.record(holder, prompt, { entries: 100, tokens: 1000 }));
  const holders = retractions.toReversed().map((retract) => (retract(), index.warmest(prompt).holder));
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
    const retractions = [];
    const steps = prompts.flatMap(({ text, retractedAt }, at) => [
      { at, run: () => (retractions[at] = index.record('r', spelled(text), roomy)) },
      retractedAt === null
        ? { at, run: () => clean.record('r', spelled(text), roomy) }
        : { at: at + retractedAt, run: () => retractions[at]() },
    ]);
    for (const { run } of steps.sort((x, y) => x.at - y.at)) run();
    const matches = (one) => prompts.map(({ text }) => one.matchedBlocks('r', spelled(text)));
    expect(matches(index)).toEqual(matches(clean));
  });
  fc.assert(property, { seed: 1 });
});

test.each([1, 1023, 1024])('a prompt that was served outlasts %i retractions, and keeps its size', (times) => {
  const index = new PrefixIndex<string>();
  const record = (text) => index.record('r', spelled(text), { entries: 100, tokens: 280 });
  const matches = () => ['aa', 'bb'].map((text) => index.matchedBlocks('r', spelled(text)));
  record('aa');
  for (const retract of Array.from({ length: times }, () => record('aa'))) retract();
  record('bb');
  expect(matches()).toEqual([2, 2]);
  record('ccc');
  expect(matches()).toEqual([0, 1]);
});

test.each([
  { loss: 'a restart of its engine', late: 'ab', lose: (index) => index.forget((holder) => holder === 'r') },
  { loss: 'the loss of the whole index', late: 'ab', lose: (index) => index.forget(() => true) },
  { loss: 'its eviction', late: 'aba', lose: (index) => index.record('r', spelled('zz'), { entries: 2, tokens: 1e6 }) },
])('a retraction after $loss leaves a newer prompt the blocks that they share', ({ late, lose }) => {
  const index = new PrefixIndex<string>();
  index.record('other', spelled('x'), roomy);
  const retract = index.record('r', spelled(late), roomy);
  lose(index);
  index.record('r', spelled('abb'), roomy);
  retract();
  expect([index.matchedBlocks('r', spelled('abc')), index.warmest(spelled('abc')).holder]).toEqual([2, 'r']);
});

test.each([
  { entries: 100, tokens: 500 },
  { entries: 8, tokens: 1e6 },
])('a prompt that is larger than a cache of $entries blocks or $tokens tokens can be retracted', (limits) => {
  const index = new PrefixIndex<string>();
  const prompt = { promptTokens: 640, prefix: { hashes: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10], bytes: 2560 } };
  const retract = index.record('r', prompt, limits);
  expect(index.matchedBlocks('r', prompt)).toBe(7);
  retract();
  expect([index.matchedBlocks('r', prompt), index.warmest(prompt).holder]).toEqual([0, undefined]);
});

test('a block of billions of tokens does not fit a small cache', () => {
  const index = new PrefixIndex<string>();
  index.record('r', spelled('a', 2 ** 32), { entries: 100, tokens: 1e6 });
  expect(index.matchedBlocks('r', spelled('a'))).toBe(0);
});
