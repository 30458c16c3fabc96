// A control leads on a database that is not the one its pickers and agents know: by mistake, or because that one is gone.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Admin, verdictOf } from '../harness/admin.js';
import { ByHand } from '../harness/by-hand.js';
import { enginesUnder, simModel, Traffic } from '../harness/cluster.js';
import { forThisTest } from '../harness/lifetime.js';
import { Postgres } from '../harness/postgres.js';

let postgres: Postgres;
beforeAll(async () => void (postgres = await Postgres.start()));
afterAll(() => postgres.stop());

const patiently = { timeout: 60_000, interval: 100 };
const statusOf = (admin: Admin) => admin.call('GET', '/status');

/** Two nodes with a replica each, of a model that only the database knows. */
async function serving(restartGrace = '2m') {
  const fleet = { heartbeat: '1s', min_ready: '0s', restart_grace: restartGrace, node_lost_after: '2m' };
  const config = { fleet, models: [simModel('unused', 0)], store: { url: await postgres.createDatabase() } };
  const stack = await forThisTest(ByHand.prepare(config, 1, 2));
  const admin = await stack.startControl();
  await stack.startPicker();
  const [agents] = await Promise.all([
    Promise.all([0, 1].map((i) => stack.startAgent(i, 17_000 + 200 * i))),
    stack.startEnvoy(),
  ]);
  await admin.call('PUT', '/models', { models: [simModel('m', 2, { tp: 8 })] });
  await expect.poll(() => admin.call('GET', '/rollouts?model=m'), patiently).toMatchObject([{ state: 'complete' }]);
  const key = await admin.createKey();
  const chat = (body = { messages: [{ role: 'user', content: 'Hello' }] }) => stack.chat(body, key.sending);
  const moveToAnEmptyDatabase = async () => {
    await stack.running.get('control')?.stop();
    rmSync(join(stack.dataDirOf('control'), 'last-store.json'));
    const flags = ['--database', await postgres.createDatabase()];
    await stack.startControl(0, flags);
    return flags;
  };
  const { store_id: storeId } = await statusOf(admin);
  return { stack, admin, agents, chat, storeId, moveToAnEmptyDatabase, engines: () => enginesUnder(stack.folder.path) };
}

test('nobody follows a new control on the wrong database, even while the right one is down, and it says why', async () => {
  const { stack, admin, agents, chat, storeId, engines } = await serving();
  const [before, traffic] = [await engines(), new Traffic({ chat }, ['m'], 2)];
  const wrong = await stack.startControl(1, ['--database', await postgres.createDatabase()]);
  await expect.poll(() => statusOf(wrong), patiently).toMatchObject({ foreign_stores: [storeId], pickers: [] });
  expect((await wrong.ctl('status')).stdout).toMatch(`foreign stores     ${storeId} (check control's \`store.url\``);
  expect(stack.running.get('control-1')?.stderr.match(/of another store are refused/g)).toHaveLength(1);

  await stack.kill('control');
  for (const part of [stack.running.get('picker-0'), ...agents])
    await expect.poll(() => part?.stderr, patiently).toContain(`this belongs to ${storeId}`);
  expect([await wrong.call('GET', '/nodes'), await wrong.usage()]).toMatchObject([[], { requests: 0 }]);

  await stack.startControl();
  await expect.poll(() => admin.call('GET', '/rollouts?model=m'), patiently).toMatchObject([{ state: 'complete' }]);
  expect([await traffic.stop(), await engines()]).toEqual([[], before]);
  await expect.poll(() => admin.usage(), patiently).toMatchObject({ requests: traffic.outcomes.length });
}, 180_000);

test('a restore to a new database, however late, fails no request, restarts no engine, loses no usage and is final', async () => {
  const { stack, admin, chat, storeId, moveToAnEmptyDatabase, engines } = await serving('10s');
  const [before, backup] = [await engines(), join(stack.folder.path, 'backup')];
  expect(await verdictOf(chat())).toBe('served');
  await expect.poll(() => admin.usage()).toMatchObject({ requests: 1, estimated_requests: 0 });
  await admin.json('backup', backup);

  await moveToAnEmptyDatabase();
  const traffic = new Traffic({ chat }, ['m'], 1);
  const uptimeMs = async () => Date.now() - (await statusOf(admin)).epoch;
  await expect.poll(uptimeMs, patiently).toBeGreaterThan(11_000);
  expect(await statusOf(admin)).toMatchObject({ foreign_stores: [storeId], pickers: [] });

  await admin.json('restore', backup);
  await expect.poll(() => admin.call('GET', '/rollouts?model=m'), patiently).toMatchObject([{ state: 'complete' }]);
  await expect.poll(() => statusOf(admin), patiently).toMatchObject({ foreign_stores: [], pickers: [{}] });
  expect([await traffic.stop(), await engines()]).toEqual([[], before]);
  expect(stack.running.get('control')?.stderr).not.toMatch(/a node is lost|too many nodes are silent/);
  await expect.poll(() => admin.usage(), patiently).toMatchObject({ requests: 1 + traffic.outcomes.length });

  // The other control's URL was not changed. The old database has keys that may have been revoked since.
  const { store_id: newId } = await statusOf(admin);
  const left = await stack.startControl(1);
  await expect.poll(() => statusOf(left), patiently).toMatchObject({ foreign_stores: [newId], pickers: [] });
  expect(await statusOf(admin)).toMatchObject({ pickers: [{}] });
}, 180_000);

test('without a backup that names the old store, its keys work until an operator has the new database inherit, which lasts', async () => {
  const { stack, admin, chat, storeId, moveToAnEmptyDatabase, engines } = await serving();
  const before = await engines();
  const flags = await moveToAnEmptyDatabase();
  await expect.poll(() => statusOf(admin), patiently).toMatchObject({ foreign_stores: [storeId] });
  expect(await admin.ctl('inherit', 'gpu-01')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("expected a store's id"),
  });
  expect(await verdictOf(chat())).toBe('served');

  const older = join(stack.folder.path, 'backup');
  writeFileSync(older, '{"llmgw_backup":5}\n{"rows":0}\n');
  expect((await admin.ctl('restore', older)).stderr).toContain(`run \`llmgw-ctl inherit ${storeId}\``);

  await admin.json('inherit', storeId);
  await expect.poll(() => verdictOf(chat()), patiently).toBe('invalid_api_key');
  await expect.poll(() => admin.call('GET', '/fleet'), patiently).toMatchObject({ frozen: 'empty_store' });
  expect(await engines()).toEqual(before);
  expect(await admin.call('GET', `/audit?target=${storeId}`)).toMatchObject([{ action: 'store.inherit' }]);

  await stack.kill('control');
  await stack.startControl(0, flags);
  await expect.poll(() => statusOf(admin), patiently).toMatchObject({ foreign_stores: [], pickers: [{}] });
}, 180_000);
