import { setImmediate } from 'node:timers/promises';
import { create } from '@bufbuild/protobuf';
import { expect, test, vi } from 'vitest';
import { UpdateSchema } from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import { VirtualPicker } from '../../test/harness/virtual-picker.js';
import { TenancyCopy } from '../link/tenancy-copy.js';
import { MemoryCounters } from './counters/memory.js';
import { Limiter } from './limiter.js';
import { describeCaller } from './me.js';

/** One request is dispatched. It has reserved 10 tokens of prompt and 500 of output. */
async function setUp(tpm = 10_000n) {
  const { clock, fleet } = new VirtualPicker([{}]);
  const tenancy = new TenancyCopy();
  const key = {
    id: 'k',
    parentId: 'p',
    tpm,
    concurrency: 5n,
    budget: { micros: 10_000_000_000n },
    secrets: [{ sha256: 'hash' }],
  };
  tenancy.apply([
    create(UpdateSchema, { scopes: [key, { id: 'p', parentId: 't' }, { id: 't', parentId: 'o' }, { id: 'o' }] }),
  ]);
  const [counters, { ledger }, { snapshot }] = [new MemoryCounters(clock), tenancy, fleet];
  const limiter = new Limiter(counters, ledger, clock);
  const caller = tenancy.directory.find('hash', snapshot, 0);
  const request = { estimatedPromptTokens: 10, maxOutputTokens: 500, isCapped: true, sequences: 1 };
  const reserve = (id) =>
    limiter.reserve(id, snapshot, { api: 'chat', caller, model: snapshot.models.get('m'), request });
  await reserve('r');
  limiter.dispatched('r', 10_000_000n);
  const used = async () => {
    const [{ tpm, concurrency, budget }] = (await describeCaller(snapshot, caller, { counters, ledger })).levels;
    return { tokens: tpm.used, running: concurrency.used, units: budget.limit - budget.remaining };
  };
  return { clock, limiter, reserve, used };
}

test('a client that is slow to read its reply frees its place, and is still counted for all that it used', async () => {
  const { clock, limiter, used } = await setUp();
  limiter.served('r');
  clock.advance(20_000);
  expect(await used()).toEqual({ tokens: 510, running: 0, units: 510 });
  limiter.ended('r');
  limiter.settle({ requestId: 'r', orgId: 'o' }, { tokens: 300, costMicros: 300_000_000n });
  clock.advance(20_000);
  expect(await used()).toEqual({ tokens: 300, running: 0, units: 300 });
});

test("when Envoy's entry never comes, the window keeps what was reserved and the budget the estimate", async () => {
  const { clock, limiter, used } = await setUp();
  limiter.ended('r');
  clock.advance(20_000);
  expect(await used()).toEqual({ tokens: 510, running: 0, units: 10 });
});

test('a request that fits only once the last has settled waits for that, though the picker stalls', async () => {
  const { clock, limiter, reserve } = await setUp(1000n);
  const after = vi.spyOn(clock, 'after');
  limiter.served('r');
  const next = reserve('next');
  // After a stall, every timer fires before any socket is read.
  for (const [, callback] of after.mock.calls.splice(0)) callback();
  await setImmediate();
  limiter.settle({ requestId: 'r', orgId: 'o' }, { tokens: 20, costMicros: 20n });
  expect((await next).kind).toBe('grant');
});

test('it is refused after 300 ms without the entry', async () => {
  const { clock, limiter, reserve } = await setUp(1000n);
  limiter.served('r');
  const next = reserve('next');
  clock.advance(300);
  expect(await next).toMatchObject({ kind: 'refusal', status: 429 });
});
