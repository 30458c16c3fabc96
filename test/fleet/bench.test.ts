import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { Admin } from '../harness/admin.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { ScriptedEngine } from '../harness/scripted-engine.js';
import { Sim } from '../harness/sim.js';

/** The engine under a version that the test sets. */
async function versioned(engine: Sim) {
  const state = { version: '1.0' };
  const server = createServer((incoming, reply) => {
    if (incoming.url === '/version') return void reply.end(JSON.stringify(state));
    const { method, headers } = incoming;
    const onward = request(engine.url + incoming.url, { method, headers }, (answer) =>
      answer.pipe(reply.writeHead(answer.statusCode)),
    );
    incoming.pipe(onward.on('error', () => reply.destroy()));
    reply.on('close', () => onward.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(state, { url: `http://127.0.0.1:${server.address().port}` });
}

test("`bench` finds an engine's capacity, `--apply` holds admission to it, and an upgrade undoes that", async () => {
  // A step takes 100 ms for each request in the batch, so two meet the SLO and three do not.
  const sim = await forThisTest(
    Sim.start({ model: 'm', 'token-ms': 100, 'batch-slowdown': 1, 'prefill-tokens-per-sec': 0 }),
  );
  const engine = await versioned(sim);
  const model = {
    name: 'm',
    slo: { ttft_p99: '1m', tpot_p99: '250ms' },
    endpoints: [{ url: engine.url, max_concurrency: 32 }],
  };
  const gateway = await forThisTest(Gateway.start({ fleet: { heartbeat: '100ms' }, models: [model] }));
  const admin = new Admin(gateway.announced);

  const result = await admin.json('bench', 'm', '--output-tokens', '12', '--level-seconds', '0', '--apply');
  expect(result).toMatchObject({ max_concurrency_at_slo: 2, engine_version: '1.0', profile: 'default' });
  expect(result.levels.map(({ concurrency }) => concurrency)).toEqual([1, 2, 3, 4]);
  expect(Math.abs(result.throughput_tokens_per_sec / 10 - 1)).toBeLessThan(0.15);

  await sim.setFaults({ stall: true });
  const replies = Array.from({ length: 4 }, () => gateway.chat({ model: 'm', max_tokens: 1 }));
  await expect.poll(() => gateway.metric('llmgw_admission_queue_depth')).toBe(2);
  await expect.poll(() => sim.stats()).toMatchObject({ running: 2 });

  engine.version = '2.0';
  await expect.poll(() => sim.stats()).toMatchObject({ running: 4 });
  expect(await admin.json('capacity')).toMatchObject([{ stale: "the engine's version is 2.0, and was 1.0" }]);
  // An engine that no longer says its version does not make the profile fresh, nor does a restart.
  engine.version = '';
  await gateway.crash('control');
  await expect.poll(() => admin.call('GET', '/capacity')).toMatchObject([{ stale: expect.stringContaining('2.0') }]);
  await sim.setFaults({});
  expect((await Promise.all(replies)).map(({ status }) => status)).toEqual([200, 200, 200, 200]);

  expect((await admin.ctl('bench', 'm', '--tpot', '1s', '--save')).stderr).toContain('looser SLO');
  await sim.setFaults({ status: 500 });
  const failed = await admin.ctl('bench', 'm', '--save');
  expect([failed.code, failed.stderr]).toEqual([1, expect.stringMatching(/cannot measure m-\w+: it answered 500/)]);
  expect(await admin.json('capacity', 'forget', 'm')).toEqual({ forgotten: ['default'] });
  expect((await admin.ctl('bench', 'm', '--profile', 'defalt')).stderr).toContain('did you mean `default`?');
}, 120_000);

test("`bench` keeps to a model's `routes`", async () => {
  const engine = await forThisTest(ScriptedEngine.start());
  const models = [{ name: 'ranker', routes: ['/v1/rerank'], endpoints: [{ url: engine.url }] }];
  const gateway = await forThisTest(Gateway.start({ models }));
  const failed = await new Admin(gateway.announced).ctl('bench', 'ranker');
  expect([failed.code, failed.stderr]).toEqual([1, expect.stringContaining('its `routes` leave out')]);
  expect(engine.received.filter(({ path }) => path.includes('chat'))).toEqual([]);
});

test('a `bench` that is running stops when `routes` leave chats out', async () => {
  const sim = await forThisTest(Sim.start({ model: 'm', 'token-ms': 10 }));
  const model = { name: 'm', endpoints: [{ url: sim.url }] };
  const gateway = await forThisTest(Gateway.start({ models: [model] }));
  const run = new Admin(gateway.announced).ctl('bench', 'm', '--level-seconds', '300');
  await expect.poll(() => gateway.logs({ msg: 'a benchmark has begun' })).toHaveLength(1);

  await gateway.reconfigure({ models: [{ ...model, routes: ['/v1/rerank'] }] });
  expect(await run).toMatchObject({ code: 1, stderr: expect.stringContaining('its `routes` leave out') });
  await expect.poll(() => sim.stats()).toMatchObject({ running: 0 });
});

test('`bench --sweep-prefix` finds that prompts with a shared opening let more requests meet the SLO', async () => {
  // A whole prompt takes 500 ms to prefill, and its cached part no time. Prompts wait for each other.
  const sim = await forThisTest(
    Sim.start({ model: 'm', 'token-ms': 0, 'prefill-tokens-per-sec': 2000, 'step-tokens': 32 }),
  );
  const model = { name: 'm', slo: { ttft_p99: '750ms', tpot_p99: '1s' }, endpoints: [{ url: sim.url }] };
  const gateway = await forThisTest(Gateway.start({ models: [model] }));
  const admin = new Admin(gateway.announced);

  const sizes = ['--prompt-tokens', '1000', '--output-tokens', '2', '--max-concurrency', '4', '--level-seconds', '0'];
  const result = await admin.json('bench', 'm', ...sizes, '--sweep-prefix', '--save');
  const [none, half, most] = result.prefix_sweep;
  expect(result.prefix_sweep.map(({ shared_prefix }) => shared_prefix)).toEqual([0, 0.5, 0.9]);
  expect([none.max_concurrency_at_slo, most.max_concurrency_at_slo]).toEqual([1, 4]);
  expect(half.max_concurrency_at_slo).toBeOneOf([2, 3]);
  // Only what holds without any sharing is kept.
  expect(await admin.json('capacity')).toMatchObject([{ max_concurrency_at_slo: 1 }]);
}, 120_000);
