// The lease and its fence, on real PostgreSQL.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import pg from 'pg';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { packagePath } from '../../common/package.js';
import { Candidate } from '../../control/election/candidate.js';
import { Election } from '../../control/election/election.js';
import { Store } from '../../control/store/store.js';
import { storeBatch } from '../../control/usage/intake.js';
import { scratchFolder } from '../harness/command.js';
import { Postgres, query } from '../harness/postgres.js';
import { usageRecord } from '../harness/records.js';

let postgres: Postgres;
beforeAll(async () => void (postgres = await Postgres.start()));
afterAll(() => postgres.stop());

/** Nothing renews its lease, and that lasts longer than any test. */
async function control(url: string, prepare?: (folder: string) => void, leaseMs = 300_000) {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  prepare?.(folder.path);
  const [store, candidate] = [await Store.open({ url }), await Candidate.open(folder.path)];
  onTestFinished(() => store.close());
  const election = new Election({ store, candidate, leaseMs, log: pino({ enabled: false }) });
  return { store, election, folder: folder.path };
}

async function leaderAndStandby() {
  const url = await postgres.createDatabase();
  const [old, next] = [await control(url), await control(url)];
  expect([await old.election.tryToLead(), await next.election.tryToLead()]).toEqual([true, false]);
  const takeOver = async () => {
    await query(url, 'update leader set expires_at = now()');
    expect(await next.election.tryToLead()).toBe(true);
  };
  return { url, old, next, takeOver };
}

const entry = (action: string) => [{ actor: 'test', action, target: 't' }];
const actions = async (url: string) =>
  (await query(url, 'select action from audit order by id')).map((row) => row.action);

test('of many controls that try at once, one leads', async () => {
  const url = await postgres.createDatabase();
  const controls = await Promise.all(Array.from({ length: 5 }, () => control(url)));
  const outcomes = await Promise.all(controls.map(({ election }) => election.tryToLead()));
  expect(outcomes.filter(Boolean)).toHaveLength(1);
});

test('a deposed leader commits nothing, in a transaction or a single statement, and cannot renew or release', async () => {
  const { url, old, next, takeOver } = await leaderAndStandby();
  await old.store.tables.audit.add(entry('before'));
  await takeOver();
  for (const write of [
    () => old.store.write(({ audit }) => audit.add(entry('transaction'))),
    () => old.store.tables.audit.add(entry('statement')),
    () => old.store.tables.usage.post({ rows: [], rollups: [], spend: [], keyUse: [] }),
  ])
    await expect(write()).rejects.toThrow('another control has become the leader');
  await expect(old.store.read(({ audit }) => audit.add(entry('read')))).rejects.toThrow('read-only');

  expect(await old.store.lease.renew(old.election.epoch, 1000)).toBe(false);
  await old.election.resign();
  await next.store.tables.audit.add(entry('after'));
  expect(await actions(url)).toEqual(['before', 'after']);
  expect(await next.store.lease.read()).toMatchObject({ epoch: next.election.epoch, hasExpired: false });
});

test('a leader that stalls inside a transaction does not keep its locks from its successor', async () => {
  const { url, old, next, takeOver } = await leaderAndStandby();
  let resume: (() => void) | undefined;
  const stalled = old.store.write(async ({ scopes, usage, audit }) => {
    await scopes.lockVersion();
    await usage.lock();
    await audit.add(entry('stalled'));
    await new Promise<void>((resolve) => (resume = resolve));
  });
  onTestFinished(() => resume?.());
  await expect.poll(() => resume).toBeDefined();

  await takeOver();
  await next.store.write(({ scopes }) => scopes.lockVersion());
  await storeBatch(next.store, { pickerId: 'p', name: 'batch', records: [usageRecord({})] });
  resume();
  await expect(stalled).rejects.toThrow();
  expect(await actions(url)).toEqual([]);
});

test('a commit that meets a takeover waits for it, and fails', async () => {
  const { url, old } = await leaderAndStandby();
  const successor = new pg.Client(url);
  await successor.connect();
  onTestFinished(() => successor.end());
  await successor.query('begin; update leader set epoch = epoch + 1');
  const outcome = old.store.tables.audit.add(entry('late')).catch(String);
  await expect.poll(() => query(url, 'select 1 from pg_locks where not granted')).toHaveLength(1);
  await successor.query('commit');
  expect(await outcome).toContain('another control has become the leader');
  expect(await actions(url)).toEqual([]);
});

test('after an outage of the database, a standby lets the leader renew the lease that has run out', async () => {
  const { url, old, next } = await leaderAndStandby();
  await query(url, 'update leader set expires_at = now()');
  await postgres.kill();
  const [read, take] = [vi.spyOn(next.store.lease, 'read'), vi.spyOn(next.store.lease, 'take')];
  next.election.waitToLead().catch(() => undefined);
  const reads = () => read.mock.settledResults.map(({ type }) => type);
  await expect.poll(reads).toContain('rejected');
  await postgres.restart();
  await expect.poll(reads).toContain('fulfilled');
  await expect.poll(() => old.store.lease.renew(old.election.epoch, 300_000)).toBe(true);
  expect(take).not.toHaveBeenCalled();
});

test("a copy of the leader's data folder does not take its lease", async () => {
  const { url, old } = await leaderAndStandby();
  const copy = await control(url, (folder) => cpSync(old.folder, folder, { recursive: true }));
  expect(await copy.election.tryToLead()).toBe(false);
  await old.election.resign();
  expect([old.election.isLeaseHeld, await copy.election.tryToLead()]).toEqual([false, true]);
});

test('the epoch rises on a new database, even one whose clock is behind', async () => {
  const { old } = await leaderAndStandby();
  const fresh = await control(await postgres.createDatabase());
  await fresh.election.tryToLead();
  expect(fresh.election.epoch).toBeGreaterThan(old.election.epoch);

  const fromTheFuture = await control(await postgres.createDatabase(), (folder) =>
    cpSync(packagePath('test/fixtures/formats/control-1.json'), join(folder, 'control.json')),
  );
  await fromTheFuture.election.tryToLead();
  expect(fromTheFuture.election).toMatchObject({ leader: 'control-a-0a1b2c', epoch: Date.parse('2100-01-01') + 1 });
});

test('a restore leaves the lease as it is', async () => {
  const { old } = await leaderAndStandby();
  const [lease, lines] = [
    await old.store.lease.read(),
    readFileSync(packagePath('test/fixtures/formats/backup-3.jsonl'), 'utf8'),
  ];
  await old.store.write(({ backups }) => backups.load(lines.trimEnd().split('\n')));
  expect(await old.store.lease.read()).toEqual(lease);
});

test('a standby does not take over a database that a newer release has migrated', async () => {
  const { url, next } = await leaderAndStandby();
  await query(url, 'update llmgw_store set schema_version = 99; update leader set expires_at = now()');
  await expect(next.election.waitToLead()).rejects.toThrow('is from a newer llmgw');
});

test('a leader steps down when a newer release has migrated the database', async () => {
  const url = await postgres.createDatabase();
  const { election } = await control(url, undefined, 1000);
  await election.tryToLead();
  await query(url, 'update llmgw_store set schema_version = 99');
  await expect(election.keepLease()).rejects.toThrow('is from a newer llmgw');
});
