// One host of several is set up wrongly.
import { cpSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { verdictOf } from '../harness/admin.js';
import { ByHand } from '../harness/by-hand.js';
import { selfSigned } from '../harness/certificate.js';
import { forThisTest } from '../harness/lifetime.js';
import { Postgres, query } from '../harness/postgres.js';
import { Redis } from '../harness/redis.js';
import { ScriptedEngine } from '../harness/scripted-engine.js';
import { inParallel } from '../harness/streams.js';

let postgres: Postgres, redis: Redis, engine: ScriptedEngine;
beforeAll(async () => {
  [postgres, redis, engine] = await Promise.all([Postgres.start(), Redis.start(), ScriptedEngine.start()]);
});
afterAll(() => Promise.all([postgres?.stop(), redis?.stop(), engine?.stop()]));

const patiently = { timeout: 60_000 };

async function prepare({ pickers = 1, controls = 1, ...fields }) {
  const url = await postgres.createDatabase();
  const models = [{ name: 'm', endpoints: [{ url: engine.url }] }];
  const config = { models, store: { url }, redis: { url: redis.url, timeout: '3s' }, ...fields };
  return { url, stack: await forThisTest(ByHand.prepare(config, pickers, controls)) };
}

test('a standby that is restarted on another database does not start, unless that is meant', async () => {
  const { url, stack } = await prepare({ controls: 2 });
  const key = await (await stack.startAll()).createKey();
  const restart = async (database: string) => {
    await stack.kill('control-1');
    await stack.startControl(1, ['--database', database]);
    return stack.running.get('control-1')?.stderr;
  };

  const other = await postgres.createDatabase();
  for (let attempt = 0; attempt < 2; attempt++)
    await expect(restart(other)).rejects.toThrow(/does not know this control; .* remove .*last-store/);
  expect(await query(other, "select * from pg_tables where schemaname = 'public'")).toEqual([]);
  expect(await verdictOf(stack.chat({}, key.sending))).toBe('served');

  expect(await restart(url.replace('127.0.0.1', 'localhost'))).toMatch(/another store than[^]*"role":"standby"/);
  rmSync(join(stack.dataDirOf('control-1'), 'last-store.json'));
  expect(await restart(other)).toContain('"role":"leader"');
});

test('when control returns with a certificate of another authority, the picker says so', async () => {
  const [trusted, foreign, client, served] = Array.from({ length: 4 }, () => selfSigned({ names: 'IP:127.0.0.1' }));
  const serveWith = ({ cert, key }) => (cpSync(cert, served.cert), cpSync(key, served.key));
  serveWith(trusted);
  const { stack } = await prepare({
    control: { tls: { ...served, ca: client.cert } },
    picker: { control_tls: { ...client, ca: trusted.cert } },
  });
  await stack.startControl();
  await stack.startPicker();
  const log = () => stack.running.get('picker-0')?.stderr;
  await expect.poll(log).toContain('in step with control');
  await stack.kill('control');
  await expect.poll(log).toContain('control cannot be reached');
  serveWith(foreign);
  await stack.startControl();
  await expect.poll(log).toMatch(/self.signed certificate.*control cannot be reached/);
});

test("with a copy of a picker's data folder, both are counted and obey a revocation at once", async () => {
  const { stack } = await prepare({ pickers: 2 });
  const admin = await stack.startControl();
  await stack.startPicker(0);
  cpSync(stack.dataDirOf('picker-0'), stack.dataDirOf('picker-1'), { recursive: true });
  await stack.startPicker(1);
  await stack.startEnvoy();

  const idOnDisk = (part: string) => JSON.parse(readFileSync(join(stack.dataDirOf(part), 'identity.json'), 'utf8')).id;
  const connected = async () => (await admin.call('GET', '/status')).pickers.map(({ id }) => id).sort();
  await expect.poll(connected).toHaveLength(2);
  expect(await connected()).toEqual(['picker-0', 'picker-1'].map(idOnDisk).sort());
  expect(stack.running.get('picker-0')?.stderr).toContain('runs on a copy of this data folder');

  const key = await admin.createKey();
  const verdicts = async () => new Set(await inParallel({ count: 20 }, () => verdictOf(stack.chat({}, key.sending))));
  expect(await verdicts()).toEqual(new Set(['served']));
  await admin.call('POST', `/keys/${key.id}/revoke`);
  expect(await verdicts()).toEqual(new Set(['invalid_api_key']));
  await expect.poll(() => admin.usage()).toMatchObject({ requests: 20 });
});

test("a copy of a picker's folder, with only the beginning of its spool, costs it no usage", async () => {
  const { stack } = await prepare({ pickers: 2 });
  const key = await (await stack.startControl()).createKey();
  await stack.startPicker(0);
  await stack.startEnvoy();
  await stack.kill('control');
  const serve = async (count: number) => {
    for (let i = 0; i < count; i++) expect(await verdictOf(stack.chat({}, key.sending))).toBe('served');
  };
  await serve(3);
  cpSync(stack.dataDirOf('picker-0'), stack.dataDirOf('picker-1'), { recursive: true });
  await serve(10);

  await stack.kill('envoy', 'picker-0');
  const admin = await stack.startControl();
  await stack.startPicker(1);
  await expect.poll(() => admin.usage()).toMatchObject({ requests: 3 });
  await stack.startPicker(0);
  await expect.poll(() => admin.usage()).toMatchObject({ requests: 13 });
});

test('the records in a spool file that is removed are counted as lost, and later ones are stored', async () => {
  const { stack } = await prepare({});
  const key = await (await stack.startAll()).createKey();
  const serve = async () => expect(await verdictOf(stack.chat({}, key.sending))).toBe('served');
  const spool = join(stack.dataDirOf('picker-0'), 'spool');
  const files = (): string[] => readdirSync(spool).map((name) => join(spool, name));
  await stack.kill('control');
  await serve();
  await expect
    .poll(() =>
      files()
        .map((file) => readFileSync(file, 'utf8'))
        .join(),
    )
    .toContain('"is_final":true');
  for (const file of files()) rmSync(file);

  const admin = await stack.startControl();
  // The request's estimate, and its true record.
  await expect.poll(() => stack.metric('llmgw_usage_dropped_total')).toEqual([2]);
  await serve();
  await expect.poll(() => admin.usage()).toMatchObject({ requests: 1 });
});

test('a picker that counts in another Redis database is found out, and one that only spells its URL differently is not', async () => {
  const { stack } = await prepare({ pickers: 3 });
  await stack.startControl();
  const urls = [redis.url, redis.url.replace('127.0.0.1', 'localhost'), `${redis.url}/1`];
  await Promise.all(urls.map((url, i) => stack.startPicker(i, ['--redis', url])));
  await expect.poll(() => stack.metric('llmgw_differing_peers'), patiently).toEqual([1, 1, 2]);
  await expect
    .poll(() => stack.running.get('picker-0')?.stderr)
    .toMatch(/"setting":"redis.url".*a peer is set up differently/);
});
