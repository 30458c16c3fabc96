import { describe, expect, onTestFinished, test } from 'vitest';
import { hashApiKey } from '../../common/api-key.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { ScriptedEngine, startStream, tokenEvent, vllmMetrics } from '../harness/scripted-engine.js';
import { sendSignal } from '../harness/signal.js';
import { Sim } from '../harness/sim.js';
import { inParallel, StreamReader } from '../harness/streams.js';

async function start({ metrics = [vllmMetrics(), vllmMetrics(), vllmMetrics()], replicas = [], config = {} } = {}) {
  const engines = await inParallel({ count: 3 }, () => forThisTest(ScriptedEngine.start()));
  for (const [i, engine] of engines.entries()) engine.metrics = metrics[i];
  const endpoints = engines.map(({ url }, i) => ({ url, id: 'abc'[i], ...replicas[i] }));
  const models = [
    { name: 'm', endpoints },
    { name: 'other', endpoints: [{ url: engines[0].url, id: 'z' }] },
  ];
  const gateway = await forThisTest(
    Gateway.start({ ...config, router: { scrape_interval: '50ms', ...config.router }, models }),
  );
  await expect.poll(() => Math.min(...engines.map(({ scrapes }) => scrapes.length))).toBeGreaterThan(3);
  const sequence = async (count: number, headers = {}) => {
    const send = async () => (await gateway.chat({}, { headers })).headers.get('x-llmgw-replica');
    return (await inParallel({ count, width: 1 }, send)).join('');
  };
  return { engines, gateway, sequence };
}

test('a request avoids the replica with a queue and the one with a full cache', async () => {
  const { gateway, sequence } = await start({
    metrics: [vllmMetrics({ running: 8, waiting: 9 }), vllmMetrics({ running: 8, kvUsage: 0.95 }), vllmMetrics()],
    config: { router: { profiles: { chat: { scorers: { queue: 5, kv: 5 } } } } },
  });
  expect(await sequence(6)).toBe('cccccc');
  expect(await gateway.metric('llmgw_scorer_value', { scorer: 'queue', replica: 'a' })).toBe(0);
  await expect.poll(() => gateway.metric('llmgw_endpoint_score', { replica: 'c' })).toBe(11);
});

test("each engine's load is read under its own names, summed over workers, or under the config's", async () => {
  const { gateway } = await start({
    replicas: [{ engine: 'sglang' }, { engine: 'llamacpp' }, { metrics: { waiting: 'backlog', kv_usage: 'none' } }],
    metrics: [
      'sglang:num_running_reqs{dp_rank="0"} 4\nsglang:num_queue_reqs{dp_rank="0"} 1\nsglang:num_queue_reqs{dp_rank="1"} 2\nsglang:token_usage 0.5\n',
      'llamacpp:requests_processing 2\nllamacpp:requests_deferred 2\n',
      'vllm:num_requests_running 1\nbacklog 1\n',
    ],
  });
  const queueScores = ['a', 'b', 'c'].map((replica) =>
    gateway.metric('llmgw_scorer_value', { scorer: 'queue', replica }),
  );
  expect(await Promise.all(queueScores)).toEqual([0.25, 0.5, 0.75]);
  expect(gateway.logs({ level: 'warn', replica: 'c' })).toEqual([]);
});

test('a profile comes from the header, then the key, then the config', async () => {
  const { gateway, sequence } = await start({
    replicas: [{ priority: 1 }, { priority: 9 }, { priority: 1 }],
    config: {
      router: { default_profile: 'by-pool', profiles: { 'by-pool': { scorers: { 'pool-priority': 10 } } } },
      keys: [{ name: 'tester', sha256: hashApiKey('sk-tester'), routing_profile: 'debug' }],
    },
  });
  const tester = { authorization: 'Bearer sk-tester' };
  expect(await sequence(3)).toBe('bbb');
  expect(await sequence(6, tester)).toBe('abcabc');
  expect(await sequence(3, { ...tester, 'x-llmgw-profile': 'by-pool' })).toBe('bbb');

  const unknown = await gateway.chat({}, { headers: { 'x-llmgw-profile': 'debugg' } });
  expect([unknown.status, (await unknown.json()).error.message]).toEqual([400, expect.stringContaining('`debug`?')]);
});

test('a pinned request goes to that replica or nowhere', async () => {
  const { engines, gateway, sequence } = await start();
  const pinned = (id: string) => gateway.chat({}, { headers: { 'x-llmgw-replica': id } });
  expect(await sequence(4, { 'x-llmgw-replica': 'c' })).toBe('cccc');
  expect((await (await pinned('z')).json()).error.code).toBe('unknown_replica');
  await engines[2].stop();
  expect((await pinned('c')).status).toBe(503);
  expect(engines.map(({ received }) => received.length)).toEqual([0, 0, 4]);
});

describe('signals that cannot be trusted', () => {
  test.each([
    ['fails', undefined, 'status 500'],
    ['lacks the metrics', 'python_gc_objects 1\n', expect.stringContaining('vllm:num_requests_running')],
  ])('a replica whose /metrics %s gets its share, no more, and is reported once', async (_, broken, cause) => {
    const busy = vllmMetrics({ running: 5, kvUsage: 0.5 });
    const { engines, gateway } = await start({ metrics: [broken, busy, busy] });
    for (const engine of engines) engine.script = (response) => startStream(response).write(tokenEvent);

    const streams = await inParallel({ count: 90, width: 10 }, () => gateway.chat({ stream: true }));
    expect(engines.map(({ received }) => received.length)).toEqual([30, 30, 30]);
    await Promise.all(streams.map((stream) => stream.body?.cancel()));
    expect(await gateway.metric('llmgw_endpoint_metrics_stale', { replica: 'a' })).toBe(1);
    expect(await gateway.metric('llmgw_endpoint_state', { replica: 'a', state: 'ready' })).toBe(1);

    engines[0].metrics = busy;
    await expect
      .poll(() => gateway.logs({ replica: 'a', request_id: undefined }))
      .toMatchObject([{ level: 'warn', cause }, { level: 'info' }]);
    expect(await gateway.metric('llmgw_endpoint_metrics_stale', { replica: 'a' })).toBe(0);
  });

  test('a frozen engine is avoided, and one whose /metrics alone hangs is not', async () => {
    const [frozen, hanging] = await Promise.all(
      [{}, { faults: '{"metrics":"hang"}' }].map((flags) => forThisTest(Sim.start(flags))),
    );
    sendSignal(frozen.command.pid, 'SIGSTOP');
    onTestFinished(() => void process.kill(frozen.command.pid, 'SIGCONT'));
    const endpoints = Object.entries({ frozen, hanging }).map(([id, { url }]) => ({ id, url }));
    const gateway = await forThisTest(Gateway.start({ models: [{ name: 'm', endpoints }] }));

    await expect.poll(() => gateway.metric('llmgw_endpoint_state', { replica: 'frozen', state: 'ready' })).toBe(0);
    await inParallel({ count: 6 }, async () => (await gateway.chat()).text());
    expect((await hanging.stats()).completed).toBe(6);
  });

  test('an engine whose probes pass but which makes no tokens is ejected, and returns when it works', async () => {
    const [stuck, sound] = await inParallel({ count: 2 }, () => forThisTest(Sim.start()));
    const gateway = await forThisTest(
      Gateway.start({
        gateway: { timeouts: { first_token: '2s', token_idle: '2s' } },
        router: { scrape_interval: '50ms', breaker: { open_for: '100ms', max_open_for: '100ms' } },
        models: [{ name: 'm', endpoints: Object.entries({ stuck, sound }).map(([id, { url }]) => ({ id, url })) }],
      }),
    );
    const stateIs = (state: string) =>
      expect.poll(() => gateway.metric('llmgw_endpoint_state', { replica: 'stuck', state })).toBe(1);
    const inTurn = { headers: { 'x-llmgw-profile': 'debug' } };

    await stuck.setFaults({ stall: true });
    const caught = gateway.chat({}, { headers: { 'x-llmgw-replica': 'stuck' } });
    await stateIs('stalled');
    expect((await fetch(`${stuck.url}/health`)).status).toBe(200);
    await inParallel({ count: 6 }, async () =>
      new StreamReader(await gateway.chat({ stream: true }, inTurn)).readToEnd(),
    );
    expect([(await stuck.stats()).received, (await sound.stats()).completed]).toEqual([1, 6]);

    await stuck.setFaults({});
    expect((await caught).status).toBe(200);
    await stateIs('ready');
  });
});
