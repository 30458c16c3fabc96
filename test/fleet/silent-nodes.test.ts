// What an operator is told when control restarts and no agent comes back. The tests share a fleet, and run in order.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cluster, simModel } from '../harness/cluster.js';
import { sendSignal } from '../harness/signal.js';

const nodes: readonly string[] = ['a-01', 'a-02', 'a-03', 'b-01', 'b-02', 'c-01'];
let cluster: Cluster;

beforeAll(async () => {
  cluster = await Cluster.start([simModel('m', 1)], [], { restart_grace: '10m' });
}, 120_000);

afterAll(async () => {
  for (const node of nodes) process.kill(cluster.agentPid(node), 'SIGCONT');
  await cluster.stop();
});

const printed = async (...args: string[]): Promise<string> => (await cluster.admin.ctl(...args)).stdout;

test('`status` names the silent nodes, and says why placement is frozen', async () => {
  const { admin, gateway } = cluster;
  await cluster.settled('m');
  expect(await printed('status')).toMatch(/^placement +goes on\nnodes +6 of 6 report\n/m);
  expect(await admin.json('status')).toEqual({
    ...(await admin.call('GET', '/status')),
    frozen: null,
    unreachable_nodes: [],
    lost_nodes: [],
  });

  for (const node of nodes) sendSignal(cluster.agentPid(node), 'SIGSTOP');
  await gateway.crash('control');
  await expect.poll(() => admin.json('status')).toMatchObject({ frozen: 'restart_grace', unreachable_nodes: nodes });
  const text = await printed('status');
  expect(text).toMatch(/^placement +frozen \(restart_grace\): control has just started/m);
  expect(text).toMatch(/^nodes +0 of 6 report\nunreachable nodes +a-01, a-02, /m);
});

test('`replicas` and `top` say that nodes have not reported, and not that nothing is placed', async () => {
  expect((await cluster.gateway.chat({ model: 'm' })).status).toBe(200);
  for (const command of ['replicas', 'top']) {
    const text = await printed(command);
    expect(text).toMatch(/^Replicas may be running on nodes that have not reported .*: a-01, .* and 1 more\.$/m);
    expect(text).not.toContain('No replica is placed');
  }
  expect(await cluster.admin.json('replicas')).toEqual([]);
});

test('nodes that are declared lost stay in `status`', async () => {
  await cluster.admin.json('resume');
  await expect.poll(() => cluster.admin.json('status')).toMatchObject({ unreachable_nodes: [], lost_nodes: nodes });
  expect(await printed('status')).toMatch(/^lost nodes +a-01, a-02, /m);
});
