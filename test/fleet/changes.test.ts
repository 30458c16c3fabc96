// What operators do to a fleet that is serving. The tests share the fleet of a plain `llmgw up`, and run in order.
import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cluster, simModel, Traffic } from '../harness/cluster.js';
import { Command } from '../harness/command.js';
import { Gateway } from '../harness/gateway.js';

let cluster: Cluster;
beforeAll(async () => (cluster = new Cluster(await Gateway.start())), 120_000);
afterAll(() => cluster.stop());

const both = ['demo-small', 'demo-large'];
const states = async (model) => (await cluster.replicas(model)).map(({ state }) => state);
const ids = (replicas) => replicas.map(({ id }) => id);

test('it has two fabrics, a node without, two GPU classes, and a model on two nodes', async () => {
  const { admin, gateway } = cluster;
  const nodes = await admin.json('nodes');
  expect(
    nodes.map(({ id, state, fabrics, gpus }) => `${id} ${state} ${fabrics} ${gpus.length} ${gpus[0].class}`),
  ).toEqual([
    ...['a-01', 'a-02', 'a-03'].map((id) => `${id} ready ib-a 8 h100-80g`),
    ...['b-01', 'b-02'].map((id) => `${id} ready ib-b 8 h100-80g`),
    'c-01 ready  4 l40s-45g',
  ]);
  expect(await admin.json('replicas', 'demo-large')).toMatchObject([
    { state: 'ready', fabric: 'ib-a', nodes: ['a-01', 'a-02'] },
  ]);
  expect(gateway.announced.processes.filter(({ role }) => role === 'agent')).toHaveLength(6);
  expect((await admin.ctl('top')).stdout).toMatch(/demo-small +config +3\/3.*c-01 +ready/s);
  expect(await (await fetch(`${gateway.announced.admin}/metrics`)).text()).toContain(
    'llmgw_gpu_free{node="c-01",gpu_class="l40s-45g",fabric="none"} 4',
  );

  const [{ url }] = await cluster.replicas();
  expect((await fetch(`${url}/v1/models`)).status).toBe(401);
  expect(gateway.command.stderr + JSON.stringify(await admin.call('GET', '/fleet'))).not.toContain(
    cluster.engineKey('a-01'),
  );
});

test('a drain under traffic fails no request, and returns when the node is empty', async () => {
  const traffic = new Traffic(cluster.gateway, both);
  const leaving = (await cluster.replicas('demo-small')).find(({ nodes }) => nodes[0] === 'a-01');
  const long = await cluster.hold(leaving, 100_000);
  const drain = cluster.admin.ctl('drain', 'a-01');
  const replica = async () => (await cluster.replicas()).find(({ id }) => id === leaving.id);
  await expect.poll(replica).toMatchObject({ state: 'draining' });
  await cluster.heartbeats('a-01', 2000);
  await expect.poll(replica).toMatchObject({ state: 'draining', inflight: 1 });
  await long.leave();
  expect(await drain).toMatchObject({ code: 0, stderr: expect.stringContaining(`${leaving.id} on a-01 is draining`) });
  expect((await cluster.engines()).filter(({ node }) => node === 'a-01')).toEqual([]);
  expect(await traffic.stop()).toEqual([]);
  expect([await cluster.stateOf('a-01'), (await cluster.admin.json('uncordon', 'a-01')).state]).toEqual([
    'cordoned',
    'ready',
  ]);
});

const small = (...args) => simModel('demo-small', 3, { args });

test('a rolling update under traffic fails no request, and can be undone', async () => {
  const before = ids(await cluster.replicas('demo-small'));
  const traffic = new Traffic(cluster.gateway, ['demo-small']);
  expect((await cluster.apply(small('--max-model-len', '4096'))).stdout).toContain('revision: 1 → 2');
  expect(await cluster.admin.json('rollout', 'status', 'demo-small')).toMatchObject({ up_to_date: 3, revision: 2 });
  expect(ids(await cluster.replicas('demo-small')).filter((id) => before.includes(id))).toEqual([]);
  const tooLong = () =>
    cluster.gateway.chat({
      model: 'demo-small',
      max_tokens: 1,
      messages: [{ role: 'user', content: 'word '.repeat(5000) }],
    });
  expect((await tooLong()).status).toBe(400);

  await cluster.admin.json('rollout', 'undo', 'demo-small');
  await cluster.settled('demo-small');
  expect((await tooLong()).status).toBe(200);
  expect(await traffic.stop()).toEqual([]);
}, 120_000);

test('an update that does not come up is rolled back, says why, and costs no replica', async () => {
  const before = ids(await cluster.replicas('demo-small'));
  await cluster.apply(small('--no-such-flag'));
  const status = await cluster.admin.ctl('rollout', 'status', 'demo-small');
  expect(status).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/was rolled back: .* exited with 1: .*unknown option '--no-such-flag'/),
  });
  expect(ids(await cluster.replicas('demo-small'))).toEqual(before);
  const failed = /rolled back: (\S+)/.exec(status.stderr)[1];
  expect((await cluster.admin.ctl('logs', '-f', failed)).stdout).toContain('unknown option');
});

test('scaling down lets long streams finish, each with one record', async () => {
  const replicas = await cluster.replicas('demo-small');
  const streams = await Promise.all(replicas.map((replica) => cluster.hold(replica, 400)));
  for (const replica of replicas) await cluster.stall(replica);
  const scaling = cluster.admin.json('scale', 'demo-small', '1');
  await expect.poll(() => states('demo-small')).toEqual(['ready', 'draining', 'draining']);
  for (const replica of replicas) await cluster.stall(replica, false);
  const texts = await Promise.all(streams.map((one) => one.readToEnd()));
  expect(await scaling).toMatchObject({ ready: 1, wanted: 1 });
  expect(texts.filter((text) => text.endsWith('data: [DONE]\n\n'))).toHaveLength(3);
  for (const { response } of streams) {
    expect(await cluster.gateway.recordOf(response)).toMatchObject({ ending: 'completed', completion_tokens: 400 });
    expect(cluster.gateway.logs({ msg: 'request', request_id: response.headers.get('x-request-id') })).toHaveLength(1);
  }
});

test('a drain waits for a stream whose picker has died', async () => {
  const [replica] = await cluster.replicas('demo-small');
  const long = await cluster.hold(replica, 400);
  await cluster.stall(replica);
  await cluster.gateway.crash('picker');
  await cluster.admin.call('POST', '/scale', { model: 'demo-small', replicas: 0 });
  await cluster.heartbeats(replica.nodes[0], 2000);
  expect(await cluster.replicas('demo-small')).toMatchObject([{ state: 'draining', inflight: 0 }]);
  await cluster.stall(replica, false);
  expect(await long.readToEnd()).toContain('[DONE]');
  expect(await cluster.settled('demo-small')).toEqual([]);
});

test('a model that fits nowhere says why, and its last replica is drained only by force', async () => {
  const { admin, gateway } = cluster;
  await cluster.apply(simModel('wide', 1, { nodes: 4, tp: 4 }), simModel('only-l40s', 1, { gpu_class: 'l40s-45g' }));
  expect((await (await gateway.get('/v1/models')).json()).data.map(({ id }) => id)).toContain('wide');
  expect(await admin.ctl('rollout', 'status', 'wide')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('explain-placement wide'),
  });
  expect(await admin.json('explain-placement', 'wide')).toMatchObject({
    next: null,
    pools: Array(2).fill({ reason: 'too_few_nodes' }),
  });
  await admin.json('models', 'delete', 'wide');
  expect((await gateway.chat({ model: 'wide' })).status).toBe(404);

  await cluster.settled('only-l40s');
  expect(await admin.ctl('drain', 'c-01')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('without stopping only-l40s'),
  });
  expect((await gateway.chat({ model: 'only-l40s' })).status).toBe(200);
  expect(await admin.json('drain', 'c-01', '--force')).toMatchObject({ replicas: [] });
  expect((await gateway.chat({ model: 'only-l40s' })).status).toBe(503);
});

test('`models NAME` shows one model, by its name or an alias', async () => {
  const { admin } = cluster;
  await cluster.apply({ ...simModel('named', 0), aliases: ['nickname'] });
  expect(await admin.json('models', 'nickname')).toMatchObject({ name: 'named', wanted: 0 });
  const { stdout } = await admin.ctl('models', 'named');
  expect(stdout).toMatch(/^named .*^aliases +nickname$/ms);
  expect(stdout).not.toContain('demo-small');
  expect(await admin.ctl('models', 'naned')).toMatchObject({
    code: 1,
    stderr: 'no model is named `naned`; did you mean `named`?\n',
  });
  await admin.json('models', 'delete', 'named');
});

test('logs -f follows an engine until its replica ends', async () => {
  const { admin, admin_token } = cluster.gateway.announced;
  await cluster.admin.json('scale', 'demo-small', '1');
  const logs = Command.llmgw('llmgw-ctl', ['logs', '-f', 'demo-small'], {
    LLMGW_ADMIN_URL: admin,
    LLMGW_ADMIN_TOKEN: admin_token,
  });
  await logs.until(() => logs.stdout.includes('"url"'));
  const [{ id, nodes }] = await cluster.replicas('demo-small');
  writeFileSync(cluster.hardware(nodes[0], `../logs/${id}.log`), '\x1b[2Jlater\n', { flag: 'a' });
  await logs.until(() => logs.stdout.endsWith('}\nlater\n'));
  await cluster.admin.call('POST', '/scale', { model: 'demo-small', replicas: 0 });
  expect(await logs.exited).toBe(0);
});

test('engine-check finds a flag that the engine lacks, and fabric-check a node that is on another fabric', async () => {
  const { admin } = cluster;
  await cluster.apply(simModel('typo', 0, { args: ['--slot', '2'] }));
  expect(await admin.json('engine-check', 'demo-large', '--node', 'b-01')).toMatchObject([{ ok: true }]);
  expect(await admin.ctl('engine-check', 'typo', '--node', 'b-01')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('does not list --slot;'),
  });

  expect((await admin.ctl('engine-check', '--node', 'b-1')).stderr).toContain('no node is named `b-1`; did you mean');

  expect((await admin.json('fabric-check')).filter(({ ok }) => ok)).toHaveLength(10);
  writeFileSync(cluster.hardware('a-03', 'reachable.txt'), '');
  const { code, stdout } = await admin.ctl('fabric-check', '--json');
  expect([code, JSON.parse(stdout).flatMap(({ ok, node }) => (ok ? [] : node))]).toEqual([1, ['a-03', 'a-03']]);
});

test('stopping `up` leaves no engine, and its next start has what was applied and cordoned', async () => {
  await cluster.gateway.command.stop();
  expect(await cluster.engines()).toEqual([]);
  cluster = new Cluster(await cluster.gateway.restart());
  expect(await cluster.stateOf('c-01')).toBe('cordoned');
  expect((await cluster.replicas()).map(({ model, state }) => `${model} ${state}`)).toEqual(['demo-large ready']);
  expect((await cluster.admin.json('models')).map(({ name }) => name)).toContain('typo');

  await cluster.gateway.command.stop('SIGKILL');
  await expect.poll(() => cluster.engines()).toEqual([]);
}, 120_000);
