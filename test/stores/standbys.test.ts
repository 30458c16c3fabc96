import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { ByHand } from '../harness/by-hand.js';
import { simModel } from '../harness/cluster.js';
import { forThisTest } from '../harness/lifetime.js';
import { Postgres } from '../harness/postgres.js';

const patiently = { timeout: 60_000, interval: 100 };

test('the leader shows its standby, says where its file differs, and misses it when it freezes', async () => {
  const postgres = await forThisTest(Postgres.start());
  const listed = (api_key: string) => ({ name: 'listed', endpoints: [{ url: 'http://127.0.0.1:1', api_key }] });
  const placed = (env: object) => simModel('m', 0, { env });
  const config = {
    models: [placed({ A: '1', B: '2' }), listed('one')],
    store: { url: await postgres.createDatabase() },
  };
  const stack = await forThisTest(ByHand.prepare(config, 1, 2));
  const file = join(stack.folder.path, 'standby.yaml');
  const giveStandby = (changes: object) =>
    writeFileSync(file, stringify({ ...parse(readFileSync(stack.file, 'utf8')), ...changes }));

  giveStandby({ models: [placed({ B: '2', A: '1' }), listed('another')], log_level: 'debug' });
  const admin = await stack.startControl();
  await stack.startControl(1, ['--config', file]);
  const standbys = async () => (await admin.call('GET', '/status')).standbys;
  const metrics = async () => (await fetch(`${admin.access.admin}/metrics`)).text();
  await expect.poll(standbys, patiently).toMatchObject([{ differs_in: [] }]);
  expect(await metrics()).toContain('\nllmgw_control_standbys 1\n');

  giveStandby({ models: [listed('one')], fleet: { heartbeat: '2s' } });
  await expect.poll(standbys, patiently).toMatchObject([{ differs_in: ['models', 'fleet'] }]);
  expect((await admin.ctl('status')).stdout).toMatch(/standbys +\S+ \(its config differs in models, fleet\)/);
  expect(await metrics()).toMatch(/differing_standbys\{setting="models"\} 1\n.*\{setting="router"\} 0\n/);
  await expect
    .poll(() => stack.running.get('control')?.stderr, patiently)
    .toMatch(/"setting":"models".*a standby is set up differently/);

  stack.signal('control-1', 'SIGSTOP');
  await expect.poll(standbys, patiently).toEqual([]);
  expect(await metrics()).toContain('\nllmgw_control_standbys 0\n');
}, 120_000);
