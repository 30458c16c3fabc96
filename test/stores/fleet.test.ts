import { expect, test } from 'vitest';
import { Cluster, simModel, Traffic } from '../harness/cluster.js';
import { forThisTest } from '../harness/lifetime.js';
import { Postgres } from '../harness/postgres.js';

test('while PostgreSQL is down, replicas serve and a dead one is withdrawn, and it is rebuilt afterwards', async () => {
  const postgres = await forThisTest(Postgres.start());
  const cluster = await forThisTest(Cluster.start([simModel('m', 2)], ['--database', await postgres.createDatabase()]));
  const { admin, gateway } = cluster;
  await postgres.kill();
  await expect.poll(async () => (await admin.call('GET', '/fleet')).frozen).toBe('store_down');
  expect((await admin.ctl('status')).stdout).toMatch(
    /the store does not answer[^]*frozen \(store_down\)[^]*6 of 6 report/,
  );
  expect((await admin.send('POST', '/nodes/a-01/cordon')).status).toBe(503);
  expect(await cluster.stateOf('a-01')).toBe('ready');

  const [dead] = await cluster.engines();
  process.kill(dead.pid, 'SIGKILL');
  await expect.poll(() => gateway.metric('llmgw_endpoint_info')).toBe(1);
  expect(await new Traffic(gateway, ['m']).stop()).toEqual([]);
  expect((await cluster.replicas()).map(({ state }) => state).sort()).toEqual(['failed', 'ready']);

  await postgres.restart();
  expect(await cluster.settled('m', ({ id }) => id !== dead.replica)).toHaveLength(2);
}, 120_000);
