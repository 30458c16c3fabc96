import { create } from '@bufbuild/protobuf';
import { expect, test } from 'vitest';
import { UpdateSchema } from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import { VirtualPicker } from '../../test/harness/virtual-picker.js';
import { TenancyCopy } from '../link/tenancy-copy.js';
import { MemoryCounters } from './counters/memory.js';
import { Limiter } from './limiter.js';
import { describeCaller } from './me.js';

/** One request is dispatched. It has reserved 10 tokens of prompt and 500 of output. */
async function setUp() {
  const { clock, fleet } = new VirtualPicker([{}]);
  const tenancy = new TenancyCopy();
  const key = {
    id: 'k',
    parentId: 'p',
    tpm: 10_000n,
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
  const request = { estimatedPromptTokens: 10, maxOutputTokens: 500, sequences: 1 };
  await limiter.reserve('r', snapshot, { api: 'chat', caller, model: snapshot.models.get('m'), request });
  limiter.dispatched('r', 10_000_000n);
  const used = async () => {
    const [{ tpm, concurrency, budget }] = (await describeCaller(snapshot, caller, { counters, ledger })).levels;
    return { tokens: tpm.used, running: concurrency.used, units: budget.limit - budget.remaining };
  };
  return { clock, limiter, used };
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
