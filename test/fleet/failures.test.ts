// What goes wrong by itself. The tests of a group share a fleet, and run in order.
import { readFileSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { readRecords } from '../../agent/supervisor/records.js';
import { packagePath } from '../../common/package.js';
import { Cluster, simModel, Traffic } from '../harness/cluster.js';
import { sendSignal } from '../harness/signal.js';

const models = [simModel('small', 2, { stall_timeout: '6s' }), simModel('large', 1, { nodes: 2, tp: 4, pp: 2 })];
const ids = (replicas) => replicas.map(({ id }) => id);

function sharing(flags, fleet = {}) {
  const shared = {};
  beforeAll(async () => (shared.cluster = await Cluster.start(models, flags, fleet)), 120_000);
  afterAll(() => shared.cluster.stop());
  return shared;
}

describe('with parts that come back', () => {
  const shared = sharing([]);

  test('restarting control, or an agent with engines, restarts no engine and places no duplicate', async () => {
    const { cluster } = shared;
    const { gateway } = cluster;
    const [engines, replicas] = [await cluster.engines(), ids(await cluster.replicas())];
    const traffic = new Traffic(gateway, ['small', 'large']);
    const registered = async (count, restart) => {
      const before = gateway.logs({ msg: 'a node has registered' }).length;
      await restart();
      await expect.poll(() => gateway.logs({ msg: 'a node has registered' }).length).toBe(before + count);
      await Promise.all([cluster.settled('small'), cluster.settled('large')]);
    };
    await registered(6, () => gateway.crash('control'));
    await registered(1, () => process.kill(cluster.agentPid('a-01'), 'SIGKILL'));
    await registered(1, () => process.kill(cluster.agentPid('a-02'), 'SIGTERM'));
    expect(await traffic.stop()).toEqual([]);
    expect([await cluster.engines(), ids(await cluster.replicas())]).toEqual([engines, replicas]);
    expect(gateway.logs({ msg: 'starting a replica' })).toHaveLength(3);
  });

  test('a picker that starts while control is frozen serves the replicas that it last knew', async () => {
    const { gateway } = shared.cluster;
    sendSignal(gateway.pidOf('control'), 'SIGSTOP');
    try {
      await gateway.crash('picker');
      await expect.poll(async () => (await gateway.chat({ model: 'large' })).status).toBe(200);
    } finally {
      process.kill(gateway.pidOf('control'), 'SIGCONT');
    }
    await expect
      .poll(async () => (await shared.cluster.admin.call('GET', '/nodes')).every(({ state }) => state === 'ready'))
      .toBe(true);
    expect(gateway.logs({ msg: 'a node is lost' })).toEqual([]);
  });

  test('a node that returns after it was lost has served all along, and leaves no duplicate', async () => {
    const { cluster } = shared;
    const traffic = new Traffic(cluster.gateway, ['small', 'large']);
    sendSignal(cluster.agentPid('a-02'), 'SIGSTOP');
    try {
      const isElsewhere = ({ nodes }) => !nodes.includes('a-02');
      await Promise.all([cluster.settled('small', isElsewhere), cluster.settled('large', isElsewhere)]);
      expect(await cluster.stateOf('a-02')).toBe('lost');
    } finally {
      process.kill(cluster.agentPid('a-02'), 'SIGCONT');
    }
    await expect.poll(() => cluster.stateOf('a-02')).toBe('ready');
    await Promise.all([cluster.settled('small'), cluster.settled('large')]);
    expect(await traffic.stop()).toEqual([]);
    expect(new Set((await cluster.engines()).map(({ replica }) => replica))).toEqual(
      new Set(ids(await cluster.replicas())),
    );
    expect(await cluster.replicas()).toHaveLength(3);
  }, 120_000);

  test("with Ray, the leader's head starts first and keeps NCCL's variables to itself, and its death fails the replica", async () => {
    const { cluster } = shared;
    const [folder, sim] = [cluster.gateway.folder.path, `${process.execPath} ${packagePath('dist/agent/sim/main.js')}`];
    const valueOf = 'value() { name=$1; shift; while [ $# -gt 0 ] && [ "$1" != "$name" ]; do shift; done; echo "$2"; }';
    const script = (name, body) =>
      writeFileSync(
        `${folder}/${name}`,
        `#!/bin/sh\n${valueOf}\necho "${name} $2 [$NCCL_IB_HCA]" >> ${folder}/ran\n${body}\n`,
        { mode: 0o755 },
      );
    script('ray', `[ "$2" = --head ] && exec ${sim} --port "$(value --port "$@")"\nexec sleep 600`);
    script('vllm', `exec ${sim} --model ray --port "$(value --port "$@")"`);
    const source = packagePath('test/fixtures');
    const profile = { engine: 'vllm', source, bin: `${folder}/vllm`, launch_mode: 'ray', nodes: 2, pp: 2 };
    await cluster.apply(simModel('ray', 1, profile));
    const [replica] = await cluster.settled('ray');
    const [first, ...others] = readFileSync(`${folder}/ran`, 'utf8').trim().split('\n');
    expect([first, ...others.sort()]).toEqual([
      'ray --head [=mlx5_0:1,mlx5_1:1]',
      'ray --address [=mlx5_0:1,mlx5_1:1]',
      `vllm ${source} []`,
    ]);
    expect((await cluster.gateway.chat({ model: 'ray' })).status).toBe(200);

    const [{ roots }] = (await readRecords(`${folder}/nodes/${replica.nodes[0]}/shards`)).filter(
      ({ spec }) => spec.replicaId === replica.id,
    );
    process.kill(roots[0].pid, 'SIGKILL');
    await cluster.settled('ray', ({ id }) => id !== replica.id);
    await cluster.admin.json('scale', 'ray', '0');
  });

  test('an engine that passes its probes but makes no tokens is rebuilt', async () => {
    const { cluster } = shared;
    const [stuck, other] = await cluster.replicas('small');
    await cluster.stall(stuck);
    expect((await fetch(`${stuck.url}/health`)).status).toBe(200);
    expect(ids(await cluster.settled('small', ({ id }) => id !== stuck.id))).toContain(other.id);
    expect(cluster.gateway.logs({ msg: 'a replica has failed', replica: stuck.id })).toMatchObject([
      { cause: expect.stringContaining('no token for 6 s') },
    ]);
  });

  test('replicas leave a faulty GPU and a dead port, which come back once they are well', async () => {
    const { cluster } = shared;
    const [[small], [large]] = [await cluster.replicas('small'), await cluster.replicas('large')];
    const nodeOf = ({ nodes }) => cluster.admin.call('GET', `/nodes/${nodes[0]}`);
    const { index } = (await nodeOf(small)).gpus.find(({ replica }) => replica === small.id);
    const [log, port] = [
      cluster.hardware(small.nodes[0], 'kernel.log'),
      cluster.hardware(large.nodes[0], 'sys/class/infiniband/mlx5_1/ports/1/state'),
    ];
    writeFileSync(log, `NVRM: Xid (PCI:0000:1${index}:00): 48, pid=1\n`);
    writeFileSync(port, '1: DOWN\n');

    await Promise.all([
      cluster.settled('small', ({ id }) => id !== small.id),
      cluster.settled('large', ({ id }) => id !== large.id),
    ]);
    expect((await nodeOf(small)).gpus[index]).toMatchObject({ replica: null, unusable: 'quarantined' });
    expect((await nodeOf(large)).problems).toContain('quarantined: port mlx5_1:1 is down');
    writeFileSync(log, '');
    writeFileSync(port, '4: ACTIVE\n');
    await expect.poll(async () => [...(await nodeOf(small)).problems, ...(await nodeOf(large)).problems]).toEqual([]);
  });
});

describe('with nodes that stay dead', () => {
  const shared = sharing(['--no-restart'], { node_lost_after: '4s' });

  test('killing a node fails only the streams that it had begun, and its replicas are rebuilt, each on one fabric', async () => {
    const { cluster } = shared;
    const doomed = (await cluster.replicas()).filter(({ nodes }) => nodes.includes('a-02'));
    expect(doomed.map(({ model }) => model)).toEqual(['large', 'small']);
    const traffic = new Traffic(cluster.gateway, ['small']);
    const cut = await cluster.hold(doomed[1], 5000);
    await expect.poll(() => traffic.outcomes.length).toBeGreaterThan(6);
    await cluster.killNode('a-02');
    await expect(cut.readToEnd()).rejects.toThrow();

    await cluster.settled('small', ({ nodes }) => !nodes.includes('a-02'));
    const [large] = await cluster.settled('large', ({ nodes }) => !nodes.includes('a-02'));
    expect(large.nodes.map((node) => `ib-${node[0]}`)).toEqual([large.fabric, large.fabric]);
    expect((await cluster.gateway.chat({ model: 'large' })).status).toBe(200);
    const failed = await traffic.stop();
    for (const { requestId, replica, status } of failed) {
      // If the picker still held the reply's headers, the client gets 502 and only the log names the replica.
      expect(`${status} ${replica}`).toBeOneOf([`200 ${doomed[1].id}`, '502 null']);
      await expect
        .poll(() => cluster.gateway.logs({ msg: 'request', request_id: requestId }))
        .toMatchObject([{ replica: doomed[1].id, details: expect.stringContaining('after_response_started') }]);
    }
    expect(failed.length).toBeLessThanOrEqual(6);
    expect((await cluster.engines()).filter(({ replica }) => ids(doomed).includes(replica))).toEqual([]);
  });

  test('when many agents go at once nothing is moved until an operator says so, and their engines serve on', async () => {
    const { cluster } = shared;
    const { admin, gateway } = cluster;
    await expect.poll(() => cluster.stateOf('a-02')).toBe('lost');
    const before = await cluster.replicas();
    const silent = ['a-01', 'a-03', 'c-01'];
    const traffic = new Traffic(gateway, ['small']);
    for (const node of silent) process.kill(cluster.agentPid(node), 'SIGKILL');

    await expect.poll(async () => (await admin.call('GET', '/fleet')).frozen).toBe('mass_loss');
    await cluster.heartbeats('b-01', 5000);
    expect([await cluster.stateOf('a-01'), ids(await cluster.replicas())]).toEqual(['unreachable', ids(before)]);
    expect(await (await fetch(`${gateway.announced.admin}/metrics`)).text()).toContain(
      'llmgw_fleet_frozen{reason="mass_loss"} 1',
    );

    expect((await admin.json('resume')).lost.sort()).toEqual(silent);
    await cluster.settled('small', ({ nodes }) => nodes[0].startsWith('b-'));
    expect(await traffic.stop()).toEqual([]);
  });
});
