import { expect, test } from 'vitest';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { LightStream } from '../harness/light-client.js';
import { ScriptedEngine, startStream, tokenEvent } from '../harness/scripted-engine.js';
import { Sim } from '../harness/sim.js';
import { inParallel } from '../harness/streams.js';

const patience = { timeout: 90_000, interval: 200 };
const total = (values: number[]) => values.reduce((sum, value) => sum + value, 0);

async function expectAllGaugesAtZero(gateway: Gateway) {
  await expect.poll(() => gateway.metric('llmgw_endpoint_inflight')).toBe(0);
  for (const gauge of ['open_requests', 'admission_queue_depth', 'admission_queue_bytes', 'endpoint_prefill_tokens']) {
    await expect.poll(() => gateway.metric(`llmgw_${gauge}`)).toBe(0);
  }
  await expect.poll(() => gateway.envoyStat('http.gateway.downstream_rq_active')).toBe(0);
  await expect.poll(() => gateway.envoyStat('cluster.engines.upstream_rq_active')).toBe(0);
}

// Envoy's own limit is 1,024 connections to a cluster, and as many requests.
test.each([1000, 3000])(
  '%i streams, all open at once over three engines, all complete',
  { timeout: 180_000 },
  async (count) => {
    const flags = { slots: count, 'batch-slowdown': 0, faults: '{"stall":true}' };
    const sims = await inParallel({ count: 3 }, () => forThisTest(Sim.start(flags)));
    const gateway = await forThisTest(
      Gateway.start({ models: [{ name: 'm', endpoints: sims.map(({ url }) => ({ url, max_concurrency: count })) }] }),
    );

    const streams = await inParallel({ count, width: 100 }, async () => {
      const stream = new LightStream(gateway, { max_tokens: 20 });
      await stream.headers;
      return stream;
    });
    expect(await gateway.metric('llmgw_endpoint_inflight')).toBe(count);
    await Promise.all(sims.map((sim) => sim.setFaults({})));
    await Promise.all(streams.map(({ closed }) => closed));

    expect(new Set(streams.map(({ summary }) => summary))).toEqual(new Set(['200, 21 events, [DONE]']));
    const stats = await Promise.all(sims.map((sim) => sim.stats()));
    for (const { completed } of stats) expect(completed).toBeGreaterThan(count / 4);
    await expect.poll(() => gateway.metric('llmgw_requests_total', { status: '200' }), patience).toBe(count);
    expect(await gateway.metric('llmgw_tokens_total', { direction: 'completion' })).toBe(20 * count);
    expect(await gateway.metric('llmgw_tokens_total', { direction: 'prompt' })).toBe(
      total(stats.map((one) => one.prompt_tokens)),
    );
    await expectAllGaugesAtZero(gateway);
  },
);

test(
  '5,000 cancelled requests leave a long stream unharmed, and every gauge at zero',
  { timeout: 180_000 },
  async () => {
    // Nothing here would end by itself: `m` streams for minutes, and `stalled` never starts.
    const [streaming, stalled] = await Promise.all([
      forThisTest(Sim.start({ slots: 1000, 'batch-slowdown': 0, 'token-ms': 20 })),
      forThisTest(Sim.start({ slots: 1000, model: 'stalled', faults: '{"stall":true}' })),
    ]);
    const slow = await forThisTest(ScriptedEngine.start());
    const endpoints = {
      m: { url: streaming.url, max_concurrency: 1000 },
      stalled: { url: stalled.url, max_concurrency: 1000 },
      long: { url: slow.url, max_concurrency: 1 },
    };
    const gateway = await forThisTest(
      Gateway.start({
        router: { admission: { target_waiting_per_replica: 0.5 } },
        models: Object.entries(endpoints).map(([name, endpoint]) => ({ name, endpoints: [endpoint] })),
      }),
    );
    let send = (text: string): unknown => text;
    let end = () => {};
    slow.script = (response) => {
      startStream(response).write(tokenEvent);
      send = (text) => response.write(text);
      end = () => response.end('data: [DONE]\n\n');
    };
    const long = new LightStream(gateway, { model: 'long' });
    await long.firstBytes;

    const soonAfterArrival = async (stream: LightStream) => {
      await stream.sent();
      await (await gateway.get('/healthz')).text();
    };
    const moments: [object, (stream: LightStream) => Promise<void>][] = [
      [{ model: 'm' }, (stream) => stream.sent()], // while the picker decides
      [{ model: 'long' }, soonAfterArrival], // in the picker's queue
      [{ model: 'stalled', stream: false }, soonAfterArrival], // waiting for headers
      [{ model: 'stalled' }, (stream) => stream.headers], // waiting for the first token
      [{ model: 'm' }, (stream) => stream.firstBytes],
    ];
    await inParallel({ count: 5000, width: 50 }, async (i) => {
      const [fields, moment] = moments[i % moments.length];
      const stream = new LightStream(gateway, { max_tokens: 100_000, ...fields });
      await moment(stream);
      stream.leave();
      if (i % 50 === 0) send(tokenEvent);
    });

    // Had the resets cost Envoy its connection to the picker, the long stream's lease would have gone with it.
    await expect.poll(() => gateway.metric('llmgw_endpoint_inflight')).toBe(1);
    expect(await gateway.envoyStat('http.gateway.ext_proc.failure_mode_allowed')).toBe(0);
    end();
    await long.closed;
    expect(long.summary).toBe('200, 101 events, [DONE]');

    await expectAllGaugesAtZero(gateway);
    for (const sim of [streaming, stalled]) {
      await expect.poll(() => sim.stats()).toMatchObject({ running: 0, waiting: 0, completed: 0 });
    }
    await expect.poll(() => gateway.metric('llmgw_request_endings_total', { ending: 'cancelled' })).toBe(5000);
    expect(await gateway.metric('llmgw_admission_rejected_total', { reason: 'client_gone' })).toBeGreaterThan(500);
    expect(await gateway.metric('llmgw_replicas', { state: 'ready' })).toBe(3);
  },
);
