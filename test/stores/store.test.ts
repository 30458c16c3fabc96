import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parseConfig } from '../../common/config/load.js';
import { packagePath } from '../../common/package.js';
import { storeIdPattern } from '../../common/term.js';
import { readSegment } from '../../common/usage-record.js';
import { Passwords } from '../../control/accounts/passwords.js';
import { CapacityProfiles } from '../../control/capacity/capacity-profiles.js';
import { Catalog } from '../../control/catalog/catalog.js';
import { Deployments } from '../../control/catalog/deployments.js';
import { Store } from '../../control/store/store.js';
import { storeBatch } from '../../control/usage/intake.js';
import { usageReport } from '../../control/usage/report.js';
import { removeExpired } from '../../control/usage/retention.js';
import { Admin, verdictOf, withKey } from '../harness/admin.js';
import { Command, scratchFolder } from '../harness/command.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { Postgres, query } from '../harness/postgres.js';
import { usageRecord } from '../harness/records.js';
import { ScriptedEngine } from '../harness/scripted-engine.js';
import { sendSignal } from '../harness/signal.js';

let postgres: Postgres;
let engine: ScriptedEngine;
beforeAll(async () => void ([postgres, engine] = await Promise.all([Postgres.start(), ScriptedEngine.start()])));
afterAll(() => Promise.all([postgres.stop(), engine.stop()]));

const backupLines = (format: number) =>
  readFileSync(packagePath(`test/fixtures/formats/backup-${format}.jsonl`), 'utf8')
    .trimEnd()
    .split('\n');

const config = () => ({ models: [{ name: 'm', endpoints: [{ url: engine.url }] }] });

describe.each(['the embedded store', 'PostgreSQL'])('%s', (kind) => {
  const folder = scratchFolder();
  let store: Store;
  const post = (...records) => storeBatch(store, { pickerId: 'p', name: 'batch', records });
  const report = (model?: string) =>
    usageReport(store.tables, { from: new Date(0), to: new Date('2100'), by: [], model });

  beforeAll(async () => {
    cpSync(process.env.LLMGW_TEST_EMPTY_STORE, folder.path, { recursive: true });
    store = await Store.open(
      kind === 'PostgreSQL' ? { url: await postgres.createDatabase() } : { folder: folder.path },
    );
  });
  afterAll(() => store.close().finally(folder.remove));

  test('records in any order, any batches and any number of times give the same sums', async () => {
    let run = 0;
    const delivery = fc.record({ request: fc.nat(5), isFinal: fc.boolean() });
    const property = fc.asyncProperty(
      fc.array(fc.array(delivery, { minLength: 1 }), { minLength: 1, maxLength: 5 }),
      async (batches) => {
        const name = `run-${run++}`;
        const recordOf = ({ request, isFinal }) =>
          usageRecord({
            request_id: `${name}-${request}`,
            served_model: name,
            org_id: name,
            is_final: isFinal,
            cost_micros: isFinal ? '3000000' : '7000000',
          });
        await Promise.all(batches.map((batch) => post(...batch.map(recordOf))));

        const requests = new Set(batches.flat().map(({ request }) => request)).size;
        const finals = new Set(batches.flat().flatMap(({ request, isFinal }) => (isFinal ? request : []))).size;
        const units = 3 * finals + 7 * (requests - finals);
        expect(await report(name)).toMatchObject({ requests, units });
        const totals = (await post(recordOf(batches[0][0]))).filter(({ scope_id }) => scope_id === name);
        expect(totals.map(({ micros }) => micros)).toEqual([`${units}000000`, `${units}000000`]);
      },
    );
    await fc.assert(property, { seed: 7, numRuns: 30 });
  });

  test('a NUL, half a surrogate pair, a count out of range or a torn line does not cost the batch', async () => {
    const odd = [{ details: 'a\0b' }, { replica: '\ud800' }, { duration_ms: 1e15 }, {}];
    const lines = odd.map((fields, i) =>
      JSON.stringify(usageRecord({ request_id: `odd-${i}`, served_model: 'odd', ...fields })),
    );
    const { records, damagedLines } = readSegment(
      ['{"format":1}', lines[0], '{"request_id":"to', ...lines.slice(1)].join('\n'),
    );
    await post(...records);
    expect([damagedLines, (await report('odd')).requests]).toEqual([1, 4]);
    expect(await store.tables.usage.find(['odd-0'])).toMatchObject([{ details: 'a\ufffdb' }]);
  });

  test('retention removes old requests and keeps their sums', async () => {
    const aged = (id: string, days: number) =>
      usageRecord({ request_id: id, served_model: 'aged', at_ms: Date.now() - days * 86_400_000 });
    await post(aged('old', 31), aged('young', 29), { ...aged('late', 31), is_final: false });
    await removeExpired(store, 30 * 86_400_000);
    await post(aged('late', 31));
    expect((await store.tables.usage.find(['old', 'young'])).map((row) => row.request_id)).toEqual(['young']);
    expect((await report('aged')).requests).toBe(3);
  });

  test.each([1, 2, 3, 4, 5, 6])('a backup of format %i loads whole, and is written again the same', async (format) => {
    const lines = backupLines(format);
    await store.write(({ backups }) => backups.load(lines));
    expect(await report()).toMatchObject({ requests: 2, prompt_tokens: 12, completion_tokens: 20, units: 32 });
    const dumped = [];
    await store.read(async ({ backups }) => {
      for await (const line of backups.dump()) dumped.push(line);
    });
    const content = (texts: string[]) =>
      JSON.parse(`[${texts.slice(1)}]`, (name, value) =>
        format < 5 && value === null && ['throttle', 'owner_id', 'roles'].includes(name)
          ? undefined
          : name === 'version'
            ? 0
            : /^\d{4}-.*T/.test(value)
              ? Date.parse(value)
              : value,
      );
    const isOfItsFormat = (line) => !line.table || lines.includes(JSON.stringify(line));
    expect(content(dumped).filter(isOfItsFormat)).toEqual(content(lines));
  });

  test('a restore keeps its own id and gains those in the backup, which it passes on to its own backups', async () => {
    const [{ storeIds }, [id]] = [store.tables, JSON.parse(backupLines(6)[0]).store_ids];
    const own = await storeIds.own();
    await store.write(({ backups }) => backups.load(backupLines(6)));
    await store.write(({ backups }) => backups.load(backupLines(5)));
    const header = await store.read(async ({ backups }) => JSON.parse((await backups.dump().next()).value));
    expect([await storeIds.own(), header.store_ids]).toEqual([own, [own, id].sort()]);
  });

  test('the capacity profile and the target in a backup of format 4 are read', async () => {
    await store.write(({ backups }) => backups.load(backupLines(4)));
    const catalog = new Catalog(
      parseConfig('', 'models: [{ name: other, endpoints: [{ url: "http://192.0.2.1:1" }] }]').config,
    );
    const deployments = new Deployments({ store, catalog, onRevision: () => {}, log: pino({ enabled: false }) });
    const profiles = new CapacityProfiles({ store, catalog, deployments, inventory: { nodes: [] } });
    await deployments.load();
    await profiles.load();
    expect(deployments.goals).toMatchObject([{ model: 'm', mix: new Map([['p', 4]]) }]);
    expect(profiles.freshOf('m', 'p')?.saved).toMatchObject({ max_concurrency_at_slo: 1, is_applied: true });
  });

  test('the people, settings and throttle in a backup of format 5 are read, and a restore ends sessions', async () => {
    const { users, settings, scopes, tokens } = store.tables;
    await store.write(({ backups }) => backups.load(backupLines(5)));
    const [admin] = await users.list();
    expect(await new Passwords().matches('correct horse battery', admin.password_hash)).toBe(true);
    expect(await settings.read()).toMatchObject({ name: 'Lab', personal_limits: { rpm: 60 } });
    expect(await scopes.keysOf(admin.id)).toMatchObject([{ name: 'own' }]);
    expect(await scopes.throttledUntil(new Date('2100'))).toMatchObject([{ throttle: { rpm: 5 } }]);
    expect(await tokens.find('0'.repeat(64))).toMatchObject({ roles: ['viewer'] });

    const sessions = () => Promise.all(['past', 'live'].map(async (hash) => (await users.bySession(hash))?.email));
    await users.addSession({ sha256: 'past', user_id: admin.id, expires_at: new Date('2020') });
    await users.addSession({ sha256: 'live', user_id: admin.id, expires_at: new Date('2100') });
    expect(await sessions()).toEqual([undefined, 'admin@example.com']);
    await store.write(({ backups }) => backups.load(backupLines(5)));
    expect(await sessions()).toEqual([undefined, undefined]);
  });

  test('what a backup of format 2 says of a model is what is wanted, and starts no rollout', async () => {
    await store.write(({ backups }) => backups.load(backupLines(2)));
    const catalog = new Catalog(
      parseConfig('', 'models: [{ name: other, endpoints: [{ url: "http://192.0.2.1:1" }] }]').config,
    );
    const deployments = new Deployments({ store, catalog, onRevision: () => {}, log: pino({ enabled: false }) });
    await deployments.load();
    expect(deployments.goals).toMatchObject([
      { model: 'm', replicas: 4, isProven: true, templates: [{ launch: { args: [] } }] },
    ]);
  });
});

test.each([
  [1, 'drop table nodes, node_keys, join_tokens, deployments, leader, root_tokens, capacity_profiles'],
  [2, 'drop table leader, root_tokens, capacity_profiles'],
  [3, 'drop table capacity_profiles'],
  [4, ''],
  [5, ''],
])('a database of format %i is migrated with its rows', async (format, toItsFormat) => {
  const url = await postgres.createDatabase();
  const old = await Store.open({ url });
  await old.write(({ backups }) => backups.load(backupLines(format)));
  const tokens = await old.tables.tokens.list();
  const [scopes, nodes] = [await old.tables.scopes.list({}), await old.tables.fleet.nodes()];
  await old.close();
  const toFormat4 = `drop table users, sessions, links, settings; alter table admin_tokens drop roles;
    alter table scopes drop throttle, drop owner_id`;
  const undone = ['drop table store_ids, standbys', format < 5 ? toFormat4 : '', toItsFormat];
  await query(url, `${undone.join(';')}; update llmgw_store set schema_version = ${format}`);

  const store = await Store.open({ url });
  onTestFinished(() => store.close());
  expect([await store.tables.scopes.list({}), await store.tables.fleet.nodes()]).toEqual([scopes, nodes]);
  expect(await store.lease.read()).toMatchObject({ epoch: 0, hasExpired: true });
  expect(scopes.length).toBeGreaterThan(0);
  expect(await store.tables.storeIds.all()).toEqual([expect.stringMatching(storeIdPattern)]);
  expect(await store.tables.fleet.capacityProfiles()).toHaveLength(format < 4 ? 0 : 1);
  expect(await store.tables.tokens.list()).toEqual(tokens);
  expect(tokens[0]).toMatchObject({ name: 'ci', roles: ['admin'] });
});

test("the embedded store's files are PostgreSQL 19's; a PGlite with another version would need a migration", () => {
  expect(readFileSync(join(process.env.LLMGW_TEST_EMPTY_STORE, 'pgdata/PG_VERSION'), 'utf8')).toBe('19\n');
});

test('backup and restore move an embedded store to PostgreSQL, with its keys, spend and history', async () => {
  const old = await forThisTest(Gateway.start(config()));
  const before = new Admin(old.announced);
  const { id, key } = await before.json('keys', 'create', '--name', `o'clock "é"`, '--budget', '20');
  const chat = (gateway: Gateway) => gateway.chat({ messages: [{ content: 'x'.repeat(20) }] }, withKey(key));
  const requestId = (await chat(old)).headers.get('x-request-id');
  await expect.poll(() => before.usage()).toMatchObject({ units: 8 });
  const file = join(old.folder.path, 'backup.gz');
  await before.json('backup', file);

  const moved = await forThisTest(Gateway.start(config(), ['--database', await postgres.createDatabase()]));
  const after = new Admin(moved.announced);
  const whole = execFileSync('gzip', ['-dc', file], { encoding: 'utf8' });
  const damaged = {
    'is not whole': whole.slice(0, whole.lastIndexOf('{')),
    'is damaged': whole.replace('"kind": "key"', '"kind": "other"'),
    'from a newer llmgw': whole.replace(/"llmgw_backup":\d+/, '"llmgw_backup":99'),
    'not a backup': 'orgs: []\n',
    'cannot be read': readFileSync(file).subarray(0, 500),
  };
  for (const [message, content] of Object.entries(damaged)) {
    writeFileSync(`${file}.bad`, content);
    expect(await after.ctl('restore', `${file}.bad`, '--replace')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(message),
    });
  }
  expect((await after.ctl('restore', file)).stderr).toContain('add --replace');
  expect([await verdictOf(moved.chat()), await verdictOf(chat(moved))]).toEqual(['served', 'invalid_api_key']);
  await expect.poll(() => after.usage()).toMatchObject({ units: 8 });

  await after.json('restore', file, '--replace');
  for (const path of ['/keys', '/usage', `/requests/${requestId}`, `/audit?target=${id}`]) {
    expect(await after.call('GET', path)).toEqual(await before.call('GET', path));
  }
  expect([await verdictOf(moved.chat()), await verdictOf(chat(moved)), await verdictOf(chat(moved))]).toEqual([
    'invalid_api_key',
    'served',
    'budget_exceeded',
  ]);
  await expect.poll(() => after.usage()).toMatchObject({ units: 16 });
  await after.call('POST', `/keys/${id}/revoke`);
  expect((await after.call('GET', '/audit?limit=3')).map(({ action }) => action)).toEqual([
    'key.revoke',
    'store.restore',
    'store.backup',
  ]);

  // The spend since the backup is gone, so the budget has room again.
  expect((await after.ctl('restore', file, '--replace')).stderr).toBe(
    `warning: keys that were revoked after the backup work again (1): ${id}\n`,
  );
  expect(await verdictOf(chat(moved))).toBe('served');

  await moved.command.stop();
  const forgetful = Command.llmgw('llmgw-control', [
    '--config',
    join(moved.folder.path, 'llmgw.yaml'),
    '--data-dir',
    moved.folder.path,
  ]);
  expect([await forgetful.exited, forgetful.stderr]).toEqual([
    1,
    expect.stringMatching(/^the last start used the database at .*; give --database again/),
  ]);
});

describe('a store that must not be opened', () => {
  function control(dataDir: string, ...flags: string[]) {
    const folder = scratchFolder();
    onTestFinished(folder.remove);
    writeFileSync(
      join(folder.path, 'c.yaml'),
      JSON.stringify({ ...config(), store: { path: join(dataDir, 'store') } }),
    );
    const command = Command.llmgw('llmgw-control', [
      '--config',
      join(folder.path, 'c.yaml'),
      '--data-dir',
      folder.path,
      ...flags,
    ]);
    return forThisTest(command).then(async () => [await command.exited, command.stderr]);
  }
  const fingerprint = (folder: string) =>
    execFileSync('sh', ['-c', 'find store -type f -exec cksum {} + | sort'], { cwd: folder, encoding: 'utf8' });

  test('is left as it is by a second process, and by an older release', async () => {
    const gateway = await forThisTest(Gateway.start(config()));
    const { path } = gateway.folder;
    const { pid } = gateway.process('control');
    sendSignal(pid, 'SIGSTOP');
    const whileHeld = fingerprint(path);
    const second = await control(path);
    const afterSecond = fingerprint(path);
    process.kill(pid, 'SIGCONT');
    expect(second).toEqual([1, `${path}/store is in use by process ${pid}; stop it or choose another folder\n`]);
    expect(afterSecond).toBe(whileHeld);

    await gateway.command.stop();
    writeFileSync(join(path, 'store/store.json'), '{"format":99}');
    const asNewer = fingerprint(path);
    expect(await control(path)).toEqual([1, expect.stringMatching(/a newer llmgw wrote it \(format 99\); upgrade\n$/)]);
    expect(fingerprint(path)).toBe(asNewer);
  });

  test("in PostgreSQL: a newer release's, or another program's", async () => {
    const [newer, foreign] = [await postgres.createDatabase(), await postgres.createDatabase()];
    await query(newer, 'create table llmgw_store as select 99 as schema_version');
    await query(foreign, 'create table audit ()');
    expect(await control('unused', '--database', newer)).toEqual([
      1,
      expect.stringContaining('is from a newer llmgw (format 99'),
    ]);
    expect(await control('unused', '--database', foreign)).toEqual([
      1,
      expect.stringContaining('give llmgw a database of its own'),
    ]);
    for (const url of [newer, foreign])
      expect(await query(url, "select count(*) from pg_tables where schemaname = 'public'")).toEqual([{ count: '1' }]);
  });
});
