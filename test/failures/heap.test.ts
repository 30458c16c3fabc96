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

  const streams: LightStream[] = [];
  do {
    streams.push(new LightStream(gateway, { max_tokens: 5, padding: 'x'.repeat(2e6) }));
    await streams.at(-1).headers;
  } while (streams.at(-1).status === 200 && streams.length < 200);
  const running = streams.slice(0, -1);
  expect(running.length).toBeGreaterThan(10);
  const refusal = await gateway.get('/v1/models');
  expect([refusal.status, await verdictOf(refusal)]).toEqual([503, 'gateway_overloaded']);

  await sim.setFaults({});
  await Promise.all(running.map(({ closed }) => closed));
  expect(new Set(running.map(({ summary }) => summary))).toEqual(new Set(['200, 6 events, [DONE]']));
  await expect.poll(() => verdictOf(gateway.chat())).toBe('served');
});
