import { expect, test } from 'vitest';
import { usageOf } from './charged-tokens.js';

test.each([false, true])('a batch that breaks pays for every token that came before, with [DONE] %s', (done) => {
  const usage = { promptTokens: 5, completionTokens: 10, cachedTokens: 0, estimated: false };
  const meter = { usage, done, brokenAfter: 44, progress: { events: 32, bytes: 3200 } };
  const bill = { api: 'chat', isStreamed: true, promptTokens: 5, batch: { prompts: 1, sequences: 4 } };
  expect(usageOf({ status: 200, bodyBytes: 4500, meter }, 'engine_error', 'vllm', bill)).toMatchObject({
    completionTokens: 40,
    estimated: true,
  });
});

test("llama.cpp's own count of choices does not lower another engine's bill", () => {
  const usage = { promptTokens: 5, completionTokens: 32, cachedTokens: 0, estimated: false };
  const meter = { usage, done: false, progress: { events: 128, bytes: 12_800 } };
  const batches = { batch: { prompts: 1, sequences: 4 }, llamaCppBatch: { prompts: 1, sequences: 1000 } };
  const bill = { api: 'chat', isStreamed: true, promptTokens: 5, ...batches };
  expect(usageOf({ status: 200, bodyBytes: 12_800, meter }, 'cancelled', 'vllm', bill).completionTokens).toBe(124);
});
