import fc from 'fast-check';
import { expect, test } from 'vitest';
import { cutAt, cuts, junk, replies } from '../../../test/harness/random-replies.js';
import { streamErrors } from '../../../test/harness/stream-errors.js';
import { statusOfStreamError } from '../../openai/stream-error.js';
import { readMeter } from '../../usage/meter-reading.js';
import { endingOfError } from '../../usage/report.js';
import { type ReplyMeter, StreamMeter, WholeMeter } from './reply-meter.js';

function pass(meter: ReplyMeter, chunks: Buffer[]) {
  const output = Buffer.concat(chunks.map((chunk, i) => meter.read(chunk, i === chunks.length - 1)));
  const { usage, done, brokenAfter, failure } = readMeter(meter.seen);
  return { output: output.toString('latin1'), usage, done, brokenAfter, failure };
}

test('whatever a reply says and wherever it is cut, its usage is exact and nothing else is withheld', () => {
  const property = fc.property(replies, cuts, fc.boolean(), (reply, offsets, isUnasked) => {
    const { api, isStreamed, bytes, withheld, tokens } = reply;
    const withholdsUsage = isUnasked && api === 'chat';
    const meter = isStreamed ? new StreamMeter({ api, withholdsUsage }, () => {}) : new WholeMeter();
    expect(pass(meter, cutAt(bytes, offsets))).toMatchObject({
      output: (withholdsUsage ? withheld : bytes).toString('latin1'),
      usage: { promptTokens: tokens.prompt, completionTokens: tokens.completion },
      done: isStreamed,
      brokenAfter: undefined,
    });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('junk passes unchanged, and is read the same wherever it is cut', () => {
  const routes = fc.record({ api: fc.constantFrom('chat', 'messages'), withholdsUsage: fc.boolean() });
  const property = fc.property(junk, cuts, routes, (bytes, offsets, route) => {
    const whole = pass(new StreamMeter(route, () => {}), [bytes]);
    expect(pass(new StreamMeter(route, () => {}), cutAt(bytes, offsets))).toEqual(whole);
    if (!route.withholdsUsage) expect(whole.output.slice(0, bytes.length)).toBe(bytes.toString('latin1'));
  });
  fc.assert(property, { seed: 2, numRuns: 300 });
});

test.each(streamErrors)('an error event of $api with $name ends as $ending', ({ api, text, ending }) => {
  const { failure } = pass(new StreamMeter({ api, withholdsUsage: false }, () => {}), [Buffer.from(text)]);
  expect(failure).toBeTypeOf('string');
  expect(endingOfError(statusOfStreamError(failure, { engine: 'vllm', api, events: 0 }))).toBe(ending);
});

test("in a chat, whose clients ignore an event's name, the name alone makes no error", () => {
  const text = Buffer.from('event: error\ndata: {"code":400}\n\ndata: [DONE]\n\n');
  const meter = new StreamMeter({ api: 'chat', withholdsUsage: false }, () => {});
  expect(pass(meter, [text])).toMatchObject({ done: true, failure: undefined });
});
