import { afterAll, beforeAll, expect, test } from 'vitest';
import { largeBodyBytes, pickerHealthCheckMs } from '../../common/envoy-contract.js';
import { Admin, verdictOf } from '../harness/admin.js';
import { selfSigned } from '../harness/certificate.js';
import { Traffic } from '../harness/cluster.js';
import { forThisTest } from '../harness/lifetime.js';
import { json, ScriptedEngine, startStream, tokenEvent } from '../harness/scripted-engine.js';
import { Sim } from '../harness/sim.js';
import { inParallel, StreamReader } from '../harness/streams.js';
import { Stores, Trio } from '../harness/trio.js';

const ending = 'data: {"choices":[],"usage":{"prompt_tokens":8,"completion_tokens":2}}\n\ndata: [DONE]\n\n';

let stores: Stores;
beforeAll(async () => void (stores = await Stores.start()));
afterAll(() => stores.stop());

test(
  'a rolling restart under load, with a queue, fails no request and bills each once',
  { timeout: 180_000 },
  async () => {
    const sims = await inParallel({ count: 2 }, () => forThisTest(Sim.start({ slots: 3, 'token-ms': 10 })));
    const models = [{ name: 'm', endpoints: sims.map(({ url }) => ({ url, max_concurrency: 3 })) }];
    const router = { admission: { target_waiting_per_replica: 0.5 } };
    const trio = await forThisTest(Trio.start(stores, { router, models }));
    const traffic = new Traffic(trio.gateway, ['m'], 12);
    await expect.poll(() => trio.total('llmgw_admission_queue_depth')).toBeGreaterThan(0);

    const first = await trio.coordinator();
    for (const step of [0, 1, 2]) await trio.restart((first + step) % 3, 'SIGTERM');
    expect(await traffic.stop()).toEqual([]);

    const exits = trio.gateway.logs({ level: 'error', role: 'picker' }).map(({ msg }) => msg);
    expect(exits).toEqual(Array(3).fill('picker exited with 0'));
    const admin = new Admin(trio.gateway.announced);
    await expect.poll(async () => (await admin.usage()).requests).toBe(traffic.outcomes.length);
    await expect.poll(() => trio.total('llmgw_endpoint_inflight')).toBe(0);
  },
);

test(
  'a rolling restart fails no large body either, though those have connections of their own',
  { timeout: 180_000 },
  async () => {
    const sim = await forThisTest(Sim.start({ 'token-ms': 10 }));
    const trio = await forThisTest(Trio.start(stores, { models: [{ name: 'm', endpoints: [{ url: sim.url }] }] }));
    const traffic = new Traffic(trio.gateway, ['m'], 3, { padding: 'x'.repeat(largeBodyBytes) });
    for (const index of [0, 1, 2]) await trio.restart(index, 'SIGTERM');
    expect(await traffic.stop()).toEqual([]);
    const carried = await trio.gateway.envoyStat('cluster.pickers-large.upstream_rq_total');
    expect(carried).toBeGreaterThanOrEqual(traffic.outcomes.length);
  },
);

test(
  'a picker that is told to stop serves what waits in it, and gives up only on streams',
  { timeout: 180_000 },
  async () => {
    const engine = await forThisTest(ScriptedEngine.start());
    const config = {
      gateway: { timeouts: { drain: '0s' } },
      router: { admission: { target_waiting_per_replica: 0.5 } },
      models: [{ name: 'm', endpoints: [{ url: engine.url, max_concurrency: 1 }] }],
    };
    const trio = await forThisTest(Trio.start(stores, config, ['--no-restart']));
    const held: (() => void)[] = [];
    engine.script = (response, request) => held.push(() => json(200, {})(response, request));
    const replies = [];
    while ((await trio.metricOf(0, 'llmgw_open_requests')) < 2) {
      replies.push(trio.gateway.chat());
      await expect.poll(() => trio.total('llmgw_open_requests')).toBe(replies.length);
    }

    const signalledAtMs = performance.now();
    process.kill(trio.pidOf(0), 'SIGTERM');
    await expect.poll(() => trio.gateway.logs({ requests: 2 })).toHaveLength(1);
    // It has given Envoy time to see that it is not serving.
    expect(performance.now() - signalledAtMs).toBeGreaterThan(pickerHealthCheckMs);
    expect((await fetch(trio.pickers[0].metrics?.replace('metrics', 'readyz') ?? '')).status).toBe(503);
    await expect.poll(() => trio.gateway.envoyStat('cluster.pickers.membership_healthy')).toBe(2);
    expect(await trio.each('llmgw_coordinator')).toEqual([0, expect.any(Number), expect.any(Number)]);
    for (const [i] of replies.entries()) {
      await expect.poll(() => held.length).toBe(i + 1);
      held[i]();
    }
    expect((await Promise.all(replies)).map(({ status }) => status)).toEqual(replies.map(() => 200));
    await expect.poll(() => trio.gateway.logs({ msg: 'picker exited with 0' })).toHaveLength(1);
  },
);

test('a request can wait in a stopping picker for as long as its band allows', { timeout: 180_000 }, async () => {
  const engine = await forThisTest(ScriptedEngine.start());
  const pair = selfSigned();
  const tls = { ...pair, ca: pair.cert };
  // Longer than a picker lets a connection be silent.
  const router = { admission: { target_waiting_per_replica: 0.5, queue_ttl: '15s' } };
  const models = [{ name: 'm', endpoints: [{ url: engine.url, max_concurrency: 1 }] }];
  const trio = await forThisTest(Trio.start(stores, { envoy: { tls }, picker: { tls }, router, models }));
  engine.script = (response) => startStream(response).write(tokenEvent);
  const running = new StreamReader(await trio.gateway.chat({ stream: true }));
  const waiting = [];
  while ((await trio.metricOf(0, 'llmgw_open_requests')) < 2) {
    waiting.push(verdictOf(trio.gateway.chat()));
    await expect.poll(() => trio.total('llmgw_admission_queue_depth')).toBe(waiting.length);
  }
  process.kill(trio.pidOf(0), 'SIGTERM');
  expect(await Promise.all(waiting)).toEqual(waiting.map(() => 'queue_timeout'));
  await running.leave();
});

test(
  'kill -9 of each picker in turn breaks no stream that had begun, and loses no usage row',
  { timeout: 180_000 },
  async () => {
    const engine = await forThisTest(ScriptedEngine.start());
    const trio = await forThisTest(Trio.start(stores, { models: [{ name: 'm', endpoints: [{ url: engine.url }] }] }));
    const finishes: (() => void)[] = [];
    engine.script = (response) => {
      startStream(response).write(tokenEvent);
      finishes.push(() => response.end(tokenEvent + ending));
    };

    for (const index of [0, 1, 2]) {
      const readers = await inParallel({ count: 12, width: 1 }, async () =>
        new StreamReader(await trio.gateway.chat({ stream: true })).readEvents(1),
      );
      expect(await trio.metricOf(index, 'llmgw_open_requests')).toBeGreaterThan(0);
      await trio.restart(index, 'SIGKILL');
      for (const finish of finishes.splice(0)) finish();
      for (const reader of readers) expect(await reader.readToEnd()).toBe(`${tokenEvent}${tokenEvent}data: [DONE]\n\n`);
      const admin = new Admin(trio.gateway.announced);
      const requests = 12 * (index + 1);
      await expect
        .poll(() => admin.usage())
        .toMatchObject({ requests, prompt_tokens: 8 * requests, completion_tokens: 2 * requests });
    }
    await expect.poll(() => trio.total('llmgw_endpoint_inflight')).toBe(0);

    // Envoy must not take the entries that a dead picker has settled to the next.
    const logged = () => trio.gateway.logs({ status: 200, model: 'm' });
    await trio.restart((await trio.each('llmgw_requests_total')).findIndex(Boolean), 'SIGKILL');
    engine.script = json(200, {});
    const last = (await trio.gateway.chat()).headers.get('x-request-id');
    await expect.poll(() => logged().map(({ request_id }) => request_id)).toContain(last);
    expect(logged()).toHaveLength(37);
  },
);
