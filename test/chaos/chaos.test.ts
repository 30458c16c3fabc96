// Faults strike one installation, one after another and under load. The invariants are checked after each.
// Its settings are in docs/failure-modes.md.
import { afterAll, beforeAll, expect, onTestFailed, onTestFinished, test } from 'vitest';
import { forThisTest } from '../harness/lifetime.js';
import { expectWhole, runEpisode } from './episode.js';
import { recentEvents, saveLogs } from './evidence.js';
import { leakedReservations } from './invariants/leases.js';
import { wrongSums, wrongUsage } from './invariants/usage.js';
import { Load } from './load.js';
import { Rig } from './rig/rig.js';
import { episodes, seed } from './schedule.js';
import { lasting } from './wait.js';

const timeout = 600_000;
const loads: Load[] = [];
let rig: Rig;

beforeAll(() => (rig = new Rig()).start(), timeout);

afterAll(async () => {
  try {
    if (process.env.LLMGW_CHAOS_LOGS) saveLogs(rig, process.env.LLMGW_CHAOS_LOGS);
  } finally {
    await rig.stop();
  }
}, timeout);

test.for(episodes.map((episode) => [episode.name, episode]))(
  `%s (seed ${seed})`,
  { timeout },
  async ([name, { fault, dice }]) => {
    onTestFailed(() => console.error(`${recentEvents(rig)}\n\nTo repeat this run, set LLMGW_CHAOS_SEED=${seed}`));
    // A test that fails halfway must not fail the next.
    onTestFinished(() => rig.mend(), timeout);
    await expectWhole(rig);
    const load = await forThisTest(Load.prepare(rig));
    const summary = await runEpisode(fault, { rig, load, dice });
    loads.push(load);
    console.log(`${name}: ${summary}`);
  },
);

test(`in the end no reservation is left, and no usage row has come or gone (seed ${seed})`, { timeout }, async () => {
  expect(await lasting(() => leakedReservations(rig, loads))).toEqual([]);
  for (const load of loads) expect(await wrongUsage(rig, load, () => true)).toEqual([]);
  expect(await wrongSums(rig)).toEqual([]);
});
