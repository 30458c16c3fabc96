import { expect, onTestFinished, test } from 'vitest';
import { ScriptedEngine } from '../../test/harness/scripted-engine.js';
import { VirtualPicker } from '../../test/harness/virtual-picker.js';
import { authenticate } from '../access/authenticate.js';
import { Requester } from '../coordination/requester.js';
import { Passage } from './passage.js';

/** Begins a chat that is always given to a pair. `told` is what its coordinator hears after each ticket. */
function beginOnPair(engine: string, prefillUrl: string) {
  const { fleet, clock } = new VirtualPicker(['prefill', 'decode'].map((role) => ({ engine, role })));
  const snapshot = { ...fleet.snapshot, callers: 'anyone' };
  fleet.adopt(snapshot, new Map(snapshot.endpoints.map(({ url }) => [url, new URL(prefillUrl).host])));
  const [told, refusals, bills] = [[], [], new Set()];
  const decision = { kind: 'dispatch', replicas: ['r1'], prefill: 'r0', cachedTokens: 0 };
  const requester = new Requester(fleet, clock, {
    seed: 1,
    send: (message) =>
      message.kind === 'ask' ? requester.receive({ ...decision, id: message.id }) : told.push(message),
  });
  const ignore = () => undefined;
  const parts = {
    ...{ fleet, clock, requester },
    tokenizer: { tokensOf: ignore },
    metrics: { decided: ignore, prefilled: ignore },
    settlement: { settlePrefill: ignore },
    accounting: { dispatched: (id) => bills.add(id), answered: (id) => bills.delete(id) },
    limiter: { reserve: async () => ({ kind: 'grant', models: ['m'], epochMs: 0 }), served: ignore, ended: ignore },
  };
  let hasEnded = false;
  const send = { now: (make) => make(), after: (result, make) => void result.then((value) => hasEnded || make(value)) };
  const passage = new Passage(parts, { requestId: 'id', send, refuse: ({ error }) => refusals.push(error.code) });
  const headers = new Map();
  const body = Buffer.from(JSON.stringify({ model: 'm', messages: [{ role: 'user', content: 'Hello' }] }));
  passage.begin({ api: 'chat', caller: authenticate(snapshot, undefined, headers), headers, body });
  const end = () => {
    hasEnded = true;
    passage.end();
  };
  return { passage, end, told, refusals, bills };
}

test('of a client that leaves during the prefill, the coordinator hears that only the prefill was asked', async () => {
  const prefill = await ScriptedEngine.start();
  onTestFinished(() => prefill.stop());
  prefill.script = () => undefined;
  const { end, told } = beginOnPair('vllm', prefill.url);
  await expect.poll(() => prefill.received).toHaveLength(1);
  end();
  expect(told).toEqual([
    { kind: 'prefilled', id: 1, ending: 'cancelled' },
    { kind: 'end', id: 1, isUnsent: true },
  ]);
});

test('when the prefill cannot be reached twice, both decisions end unsent', async () => {
  const gone = await ScriptedEngine.start();
  await gone.stop();
  const { end, told, refusals } = beginOnPair('sglang', gone.url);
  await expect.poll(() => refusals).toEqual(['prefill_failed']);
  end();
  expect(told).toEqual(
    [1, 2].flatMap((id) => [
      { kind: 'prefilled', id, ending: 'engine_broke' },
      { kind: 'end', id, isUnsent: true },
    ]),
  );
});

test.each([
  { from: 'an engine', hasAnswered: true, kept: [] },
  { from: 'Envoy, which may lack it', hasAnswered: false, kept: ['id'] },
])('after a reply from $from, the bills kept are $kept', async ({ hasAnswered, kept }) => {
  const prefill = await ScriptedEngine.start();
  onTestFinished(() => prefill.stop());
  const { passage, end, bills } = beginOnPair('vllm', prefill.url);
  await expect.poll(() => [...bills]).toEqual(['id']);
  passage.answered({ hasAnswered }, hasAnswered);
  end();
  expect([...bills]).toEqual(kept);
});
