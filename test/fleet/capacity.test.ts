import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { Cluster, simModel, Traffic } from '../harness/cluster.js';
import { Command } from '../harness/command.js';

let cluster: Cluster;

beforeAll(async () => {
  cluster = await Cluster.start([simModel('idle', 0)]);
}, 120_000);
afterAll(() => cluster?.stop());

const modelNamed = async (name: string) =>
  (await cluster.admin.call('GET', '/models')).find((one) => one.name === name);
const controlMetrics = async () => (await fetch(`${cluster.gateway.announced.admin}/metrics`)).text();

async function configure(keys: object) {
  await cluster.gateway.reconfigure({
    ...parse(readFileSync(cluster.gateway.folder.path + '/llmgw.yaml', 'utf8')),
    ...keys,
  });
}

async function remove(...names: string[]) {
  for (const model of names) await cluster.admin.call('DELETE', `/models?model=${model}`);
  await expect.poll(() => cluster.replicas()).toEqual([]);
}

test('a model at zero answers its first request, sleeps again, and is honest when it would take too long', async () => {
  const { gateway, admin } = cluster;
  const scaling = { min: 0, max: 2, idle_after: '1s' };
  await cluster.apply({ ...simModel('sleepy', 0, { args: ['--load-ms', '3000'] }), scaling });
  expect(await modelNamed('sleepy')).toMatchObject({ wanted: 0, note: 'asleep until a request comes' });

  const first = await gateway.chat({ model: 'sleepy' });
  expect([first.status, (await first.json()).choices.length]).toEqual([200, 1]);
  expect(Number(first.headers.get('x-llmgw-queue-ms'))).toBeGreaterThan(3000);
  await expect.poll(() => cluster.replicas('sleepy')).toEqual([]);

  await configure({ router: { admission: { queue_ttl: '2s' } } });
  const early = await gateway.chat({ model: 'sleepy' });
  const [seconds, { error }] = [Number(early.headers.get('retry-after')), await early.json()];
  expect([early.status, error.code, error.message]).toEqual([
    503,
    'model_starting',
    expect.stringContaining(`about ${seconds} s`),
  ]);
  expect(seconds).toBeGreaterThanOrEqual(3);
  // That refusal alone has woken it. It soon sleeps again, so only the log is sure to show that.
  await expect
    .poll(() => gateway.logs({ msg: 'a shard is ready' }).filter(({ replica }) => /sleepy/.test(replica)))
    .toHaveLength(2);
  await configure({ router: {} });

  await admin.json('scale', 'sleepy', '0');
  expect((await (await gateway.chat({ model: 'sleepy' })).json()).error.code).toBe('no_endpoint');
  await admin.json('scale', 'sleepy', 'auto');
  expect((await gateway.chat({ model: 'sleepy' })).status).toBe(200);
  await remove('sleepy');
}, 120_000);

test('a queue adds replicas, a lull takes them away, and no request fails', async () => {
  await cluster.apply({ ...simModel('busy', 1, { max_concurrency: 2 }), scaling: { min: 1, max: 3, cooldown: '1s' } });
  await cluster.settled('busy');
  const [steady, burst] = [new Traffic(cluster.gateway, ['busy'], 1), new Traffic(cluster.gateway, ['busy'], 8)];
  await expect.poll(async () => (await modelNamed('busy')).ready, { timeout: 60_000 }).toBe(3);
  expect(await burst.stop()).toEqual([]);
  await expect.poll(async () => (await cluster.replicas('busy')).length, { timeout: 90_000 }).toBe(1);
  expect(await steady.stop()).toEqual([]);
  await remove('busy');
}, 180_000);

/** A reply takes a second, and no request may wait half of that. So a replica's capacity is its slots, and as many requests a second. */
const sized = (h100Slots: number) => ({
  name: 'sized',
  slo: { ttft_p99: '500ms', tpot_p99: '1s' },
  profiles: [
    ['h100', 'h100-80g', h100Slots, 100],
    ['l40s', 'l40s-45g', 1, 50],
  ].map(([name, gpu_class, max_concurrency, priority]) => ({
    ...{ name, gpu_class, max_concurrency, priority, engine: 'sim' },
    args: ['--token-ms', '100', '--batch-slowdown', '0'],
  })),
});
const bench = (...flags: string[]) =>
  cluster.admin.json('bench', 'sized', '--output-tokens', '10', '--level-seconds', '0', ...flags);

test('what is measured sizes a model, until its arguments change', async () => {
  const { admin } = cluster;
  const profilesInUse = async () => (await cluster.settled('sized')).map(({ profile }) => profile).sort();
  await configure({ gpu_classes: { 'h100-80g': { cost: 2 }, 'l40s-45g': { cost: 0.9 } } });
  await cluster.apply(sized(4));
  await cluster.settled('sized');
  expect((await admin.ctl('plan', 'sized', '--rps', '1')).stderr).toContain(
    'llmgw-ctl bench sized --profile h100 --save',
  );

  const h100 = await bench('--save');
  expect(h100).toMatchObject({ profile: 'h100', saved: true, prompt_tokens: expect.closeTo(512, -1.5) });
  // No replica has this profile, so one is started for the purpose.
  const l40s = await bench('--profile', 'l40s', '--apply');
  expect(l40s.max_concurrency_at_slo).toBe(1);
  expect(await profilesInUse()).toEqual(['h100']);

  const rps = `${0.999 * (h100.requests_per_sec + l40s.requests_per_sec)}`;
  const plan = await admin.json('plan', 'sized', '--rps', rps);
  expect(plan).toMatchObject({
    cost: 2.9,
    mix: [
      { profile: 'h100', replicas: 1 },
      { profile: 'l40s', replicas: 1 },
    ],
  });
  expect(await admin.json('model', 'target', 'sized', '--rps', rps)).toEqual(plan);
  expect(await profilesInUse()).toEqual(['h100', 'l40s']);
  expect((await admin.ctl('plan', 'sized', '--rps', '1e6')).stderr).toMatch(
    /cannot meet the target: .* at most [\d.]+ requests/,
  );

  await cluster.apply(sized(3));
  await expect.poll(controlMetrics).toContain('llmgw_capacity_profile_stale{model="sized",profile="h100"} 1');
  expect(await controlMetrics()).toContain('llmgw_capacity_profile_stale{model="sized",profile="l40s"} 0');
  const { stdout, stderr } = await admin.ctl('plan', 'sized', '--rps', '1', '--json');
  expect(stderr).toContain("`h100` is left out: its capacity is stale (the engine's arguments have changed)");
  expect(JSON.parse(stdout).mix).toMatchObject([{ profile: 'l40s' }]);

  const { admin: url, admin_token } = cluster.gateway.announced;
  const running = Command.llmgw('llmgw-ctl', ['bench', 'sized'], {
    LLMGW_ADMIN_URL: url,
    LLMGW_ADMIN_TOKEN: admin_token,
  });
  await expect.poll(() => running.stderr).toContain('trying 1 at once');
  expect((await admin.ctl('bench', 'sized')).stderr).toContain('is being measured');
  process.kill(running.pid, 'SIGINT');
  expect([await running.exited, running.stderr]).toEqual([1, expect.stringContaining('it was stopped')]);
  await remove('sized');
}, 240_000);

test('a `bench` that waits for a replica gives up when `routes` leave chats out, and `plan` no longer advises it', async () => {
  const { admin } = cluster;
  const model = simModel('ranker', 0, { args: ['--load-ms', '600000'] });
  await cluster.apply(model);
  const run = admin.ctl('bench', 'ranker');
  await expect.poll(async () => (await modelNamed('ranker')).wanted).toBe(1);

  await cluster.apply({ ...model, routes: ['/v1/rerank'] });
  expect(await run).toMatchObject({ code: 1, stderr: expect.stringContaining('its `routes` leave out') });
  await expect.poll(() => cluster.replicas('ranker')).toEqual([]);

  const { stderr } = await admin.ctl('plan', 'ranker', '--rps', '1');
  expect(stderr).toContain("the model's `routes` leave out, so use `scaling` or `llmgw-ctl scale`");
  expect(stderr).not.toContain('llmgw-ctl bench');
  await remove('ranker');
}, 120_000);

test('defrag moves a replica under traffic, and a critical model then preempts, each as it was explained', async () => {
  const { admin, gateway } = cluster;
  for (const node of ['a-03', 'b-01', 'b-02']) await admin.call('POST', `/nodes/${node}/cordon`);
  await cluster.apply({ ...simModel('small', 2), owner: 'acme/web' });
  await cluster.settled('small');
  await cluster.apply({ ...simModel('large', 1, { tp: 8 }), capacity_class: 'standard' });
  const traffic = new Traffic(gateway, ['small'], 2);

  expect((await admin.ctl('explain-placement', 'large')).stdout).toMatch(
    /`llmgw-ctl defrag large` would:\n {2}move small-\w+ from a-02 to a-01/,
  );
  const moves = await admin.json('defrag', '--dry-run');
  expect([moves, (await cluster.replicas()).length]).toMatchObject([[{ model: 'large', nodes: ['a-02'] }], 2]);
  expect(await admin.json('defrag')).toEqual(moves);
  expect((await cluster.replicas('large'))[0].nodes).toEqual(['a-02']);

  // The guarantee leaves only the large one to take.
  await configure({ quotas: [{ owner: 'acme', guarantee: 2 }] });
  await expect.poll(() => admin.call('GET', '/quotas')).toMatchObject([{ owner: 'acme', used: 2, borrowed: 0 }]);
  await cluster.apply({ ...simModel('vital', 0, { tp: 8 }), capacity_class: 'critical' });
  expect((await admin.ctl('explain-placement', 'vital')).stdout).toMatch(
    /drain large-\w+: vital is critical, and needs its room/,
  );
  await admin.json('scale', 'vital', '1');
  expect([await traffic.stop(), await cluster.replicas('large')]).toEqual([[], []]);
  expect(await controlMetrics()).toContain('llmgw_evictions_total{model="large",cause="preempted"} 1');
}, 120_000);
