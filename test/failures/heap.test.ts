import { expect, test } from 'vitest';
import { verdictOf } from '../harness/admin.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { LightStream } from '../harness/light-client.js';
import { Sim } from '../harness/sim.js';

test('past its heap Envoy refuses new requests with 503, finishes the running ones, and serves again', async () => {
  const sim = await forThisTest(Sim.start({ slots: 200, 'token-ms': 0, faults: '{"stall":true}' }));
  const models = [{ name: 'm', endpoints: [{ url: sim.url, max_concurrency: 200 }] }];
  const gateway = await forThisTest(Gateway.start({ envoy: { max_heap: '128MiB' }, models }));

  // A body in transit can tip the heap over for a moment, so one refused stream does not mean that it is full.
  // A chat for an unknown model tells, since it is small and does not wait for the stalled engine.
  const streams: LightStream[] = [];
  let refusal: Response;
  do {
    streams.push(new LightStream(gateway, { max_tokens: 5, padding: 'x'.repeat(2e6) }));
    await streams.at(-1).headers;
    refusal = await gateway.chat({ model: 'unknown' });
  } while (refusal.status === 404 && streams.length < 200);
  const running = streams.filter(({ status }) => status !== 503);
  expect(running.length).toBeGreaterThan(10);
  expect([refusal.status, await verdictOf(refusal)]).toEqual([503, 'gateway_overloaded']);

  await sim.setFaults({});
  await Promise.all(streams.map(({ closed }) => closed));
  for (const { text } of streams.filter(({ status }) => status === 503)) expect(text).toContain('gateway_overloaded');
  expect(new Set(running.map(({ summary }) => summary))).toEqual(new Set(['200, 6 events, [DONE]']));
  await expect.poll(() => verdictOf(gateway.chat())).toBe('served');
});
