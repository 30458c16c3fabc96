// A check that cannot fail proves nothing. Each test breaks one invariant behind its back, and expects the complaint.
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { markerVariable } from '../../agent/supervisor/processes.js';
import { Command } from '../harness/command.js';
import { forThisTest } from '../harness/lifetime.js';
import { query } from '../harness/postgres.js';
import { Dice } from './dice.js';
import { expectWhole } from './episode.js';
import { harmedClients } from './invariants/clients.js';
import { leakedLeases, leakedReservations } from './invariants/leases.js';
import { exceededLimits } from './invariants/limits.js';
import { duplicates, needlessStarts, orphans } from './invariants/replicas.js';
import { wrongSums, wrongUsage } from './invariants/usage.js';
import { Load } from './load.js';
import { Rig } from './rig/rig.js';
import { isShort } from './schedule.js';
import { lasting } from './wait.js';

const timeout = 600_000;

const expectComplaints = (check, ...patterns: RegExp[]) =>
  expect
    .poll(check, { timeout: 120_000, interval: 250 })
    .toEqual(expect.arrayContaining(patterns.map((pattern) => expect.stringMatching(pattern))));

describe.skipIf(isShort)('sabotage', { timeout }, () => {
  let rig: Rig;
  let load: Load;
  beforeAll(() => (rig = new Rig()).start(), timeout);
  afterAll(() => rig.stop(), timeout);
  beforeEach(async () => {
    await expectWhole(rig);
    load = await Load.prepare(rig);
    return () => load.stop();
  }, timeout);

  const send = (key, model = 'busy', tokens = 2) =>
    load.send({ client: 'saboteur', envoy: 'envoy-0', key, model, tokens, stream: true });

  test('a request that stays open is a leaked lease and a leaked reservation', async () => {
    send(load.keys.concurrency, 'held', 10_000);
    await expectComplaints(
      () => leakedLeases(rig),
      /llmgw_endpoint_inflight 1/,
      /llmgw_open_requests 1/,
      /still works/,
    );
    await expectComplaints(() => leakedReservations(rig, [load]), /has 1 requests running/, /Redis has reservations/);
  });

  test('a usage row that is lost, left as an estimate, miscounted or made up is found', async () => {
    const calls = Array.from({ length: 4 }, () => send(load.keys.free));
    await load.finish();
    const check = async () => [...(await wrongUsage(rig, load, () => false)), ...(await wrongSums(rig))];
    expect(await lasting(check)).toEqual([]);

    const changes = [
      'delete from usage',
      'update usage set is_final = false',
      'update usage set completion_tokens = 3',
      "update usage set request_id = 'made-up'",
    ];
    for (const [i, change] of changes.entries())
      await query(rig.databaseUrl, `${change} where request_id = '${calls[i].requestId}'`);
    const patterns = [
      /^0 rows/,
      /^only an estimate/,
      /^completed 10\+3/,
      /belong to no request/,
      /hourly/,
      /have spent/,
    ];
    await expectComplaints(check, ...patterns);
  });

  test('limits that are not enforced are found, even where the most is excused', async () => {
    for (const kind of ['concurrency', 'rpm', 'budget']) load.keys[kind] = { ...load.keys.free };
    load.start(new Dice('sabotage'));
    await expectComplaints(() => exceededLimits(rig, load, { limitGrants: 3 }), /`concurrency`/, /`rpm`/, /`budget`/);
  });

  test('a request that fails without an excuse is found', async () => {
    await send(load.keys.free, 'unknown').ended;
    await expectComplaints(() => harmedClients(load, {}, Infinity), /refused 404/);
  });

  test('a process that control knows nothing of is an orphan', async () => {
    await forThisTest(
      new Command('sleep', ['600'], { [markerVariable]: join(rig.folder.path, 'node-9/shards/stray') }),
    );
    await expectComplaints(() => orphans(rig), /knows nothing of stray/);
  });

  test('a replica beyond those wanted is a duplicate', async () => {
    const sinceMs = Date.now();
    await (await rig.admin()).json('scale', 'busy', '3');
    await expectComplaints(() => duplicates(rig), /busy has 3 engines/);
    await expectComplaints(() => needlessStarts(rig, sinceMs), /started, where 0 may/);
  });
});
