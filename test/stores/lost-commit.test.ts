// The connection to PostgreSQL breaks in a commit. The leader's memory must end up as a successor would load it.
import { readFileSync } from 'node:fs';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parseConfig } from '../../common/config/load.js';
import { packagePath } from '../../common/package.js';
import { CapacityProfiles } from '../../control/capacity/capacity-profiles.js';
import { Catalog } from '../../control/catalog/catalog.js';
import { Deployments } from '../../control/catalog/deployments.js';
import { Inventory } from '../../control/fleet/inventory.js';
import { Store } from '../../control/store/store.js';
import { Postgres } from '../harness/postgres.js';
import { relayTo } from '../harness/relay.js';

let postgres: Postgres;
beforeAll(async () => void (postgres = await Postgres.start()));
afterAll(() => postgres.stop());

/** A relay that hangs up at the next commit once it is told to, before or after the server has run it, or keeps it for later. */
async function startRelay(target: string) {
  const url = new URL(target);
  let next: 'stored' | 'lost' | 'delayed' | undefined;
  let deliver: () => Promise<unknown>;
  const port = await relayTo(Number(url.port), (client, server) => {
    const hangUp = () => [client, server].forEach((socket) => socket.destroy());
    for (const socket of [client, server]) socket.on('error', hangUp).on('close', hangUp);
    let isDoomed = false;
    server.on('data', (bytes) => (isDoomed ? hangUp() : client.write(bytes)));
    client.on('data', (bytes) => {
      const fault = bytes.includes('commit\0') ? next : undefined;
      if (fault) [isDoomed, next] = [true, undefined];
      if (fault === 'lost') hangUp();
      else if (fault === 'delayed') {
        const closed = new Promise((resolve) => server.on('close', resolve));
        deliver = () => (server.write(bytes), closed);
        client.off('close', hangUp).destroy();
      } else server.write(bytes);
    });
  });
  url.port = `${port}`;
  return { url: url.href, breakNextCommit: (fault: typeof next) => (next = fault), deliver: () => deliver() };
}

async function lead(store: Store) {
  const catalog = new Catalog(
    parseConfig('', 'models: [{ name: other, profiles: [{ name: p, engine: sim }] }]').config,
  );
  const deployments = new Deployments({ store, catalog, onRevision: () => {}, log: pino({ enabled: false }) });
  const inventory = new Inventory(store);
  const profiles = new CapacityProfiles({ store, catalog, deployments, inventory });
  for (const part of [inventory, deployments, profiles]) await part.load();
  return {
    deployments,
    inventory,
    profiles,
    round: () => Promise.all([deployments.catchUp(), profiles.catchUp(), inventory.flush()]),
    view: () => ({
      replicas: Object.fromEntries(deployments.goals.map(({ model, replicas }) => [model, replicas])),
      intent: inventory.get('gpu-x')?.intent,
      isRevoked: inventory.isRevoked('its key'),
      profiles: profiles.all.length,
    }),
  };
}

async function start() {
  const relay = await startRelay(await postgres.createDatabase());
  const store = await Store.open({ url: relay.url });
  onTestFinished(() => store.close());
  const backup = readFileSync(packagePath('test/fixtures/formats/backup-4.jsonl'), 'utf8').trimEnd().split('\n');
  await store.write(({ backups }) => backups.load(backup));
  await store.tables.fleet.saveNode({ id: 'gpu-x', intent: 'active', is_lost: false });
  await store.tables.fleet.addKey('its key', 'gpu-x');
  const leader = await lead(store);
  await leader.round();
  return { ...relay, store, leader, successor: () => lead(store) };
}

describe.each(['stored', 'lost'])('when a commit is %s and gets no reply', (fault) => {
  test.each([
    ['scale', ({ deployments }) => deployments.scale('ops', 'other', { replicas: 0 })],
    ['models delete', ({ deployments }) => deployments.remove('ops', 'm')],
    ['drain', ({ inventory }) => inventory.setIntent('ops', 'gpu-x', 'draining')],
    ['nodes remove', ({ inventory }) => inventory.remove('ops', 'gpu-x')],
    ['capacity forget', ({ profiles }) => profiles.forget('ops', 'm', undefined)],
  ])('`%s` counts from the next round only if it was stored', async (_, change) => {
    const { leader, successor, breakNextCommit } = await start();
    const before = leader.view();
    breakNextCommit(fault);
    await expect(change(leader)).rejects.toThrow('cannot reach the database');
    await leader.round();
    expect(leader.view()).toEqual((await successor()).view());
    (fault === 'stored' ? expect(leader.view()).not : expect(leader.view())).toEqual(before);
  });

  test('a change back to the old value is stored, even before any round', async () => {
    const { leader, successor, breakNextCommit } = await start();
    await leader.deployments.scale('ops', 'other', { replicas: 3 });
    breakNextCommit(fault);
    await expect(leader.deployments.scale('ops', 'other', { replicas: 0 })).rejects.toThrow('cannot reach');
    await leader.deployments.scale('ops', 'other', { replicas: 3 });
    expect((await successor()).view().replicas.other).toBe(3);
  });
});

test('a commit that arrives after the leader has looked for it stores nothing', async () => {
  const { leader, successor, breakNextCommit, deliver } = await start();
  const before = leader.view();
  breakNextCommit('delayed');
  await expect(leader.deployments.scale('ops', 'other', { replicas: 0 })).rejects.toThrow('cannot reach');
  await leader.round();
  await deliver();
  expect([leader.view(), (await successor()).view()]).toEqual([before, before]);
});

test('a transaction that only has the same id, as after a failover, is not ended', async () => {
  const { store } = await start();
  await store.write(async ({ transactions }) => {
    const running = await transactions.current();
    await store.tables.transactions.end({ ...running, pid: running.pid + 1 });
    expect(await transactions.current()).toEqual(running);
  });
});
