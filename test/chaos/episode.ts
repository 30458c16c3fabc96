import { expect } from 'vitest';
import { tally } from '../harness/admin.js';
import type { Call } from './client.js';
import type { Fault, Scene } from './faults/fault.js';
import { harmedClients } from './invariants/clients.js';
import { leakedLeases } from './invariants/leases.js';
import { exceededLimits, peaksOf } from './invariants/limits.js';
import { duplicates, needlessStarts, orphans } from './invariants/replicas.js';
import { wrongSums, wrongUsage } from './invariants/usage.js';
import type { Rig } from './rig/rig.js';
import { ailments } from './rig/wholeness.js';
import { lasting, waitUntil } from './wait.js';

export async function expectWhole(rig: Rig): Promise<void> {
  expect(await lasting(() => ailments(rig)), 'service is whole').toEqual([]);
}

/** One fault under load, from a whole installation to a whole one. Returns what it came to, in a line. */
export async function runEpisode(fault: Fault, scene: Scene): Promise<string> {
  const { rig, load, dice } = scene;
  const startedAtMs = Date.now();
  await load.holdStreams();
  load.start(dice);
  await load.serves(dice.between(4, 16));

  const damage = await fault(scene);
  await load.serves(dice.between(10, 30));
  await rig.mend();
  await load.releaseStreams();
  await expectWhole(rig);

  const [wholeAtMs, sentBefore] = [Date.now(), load.calls.length];
  await Promise.all(rig.envoys.map(({ name }) => load.serves(3, name)));
  // A limit that was never reached would prove nothing.
  await waitUntil('each limit has refused a request again', () => {
    const refused = load.calls.slice(sentBefore).filter((call) => load.isLimited(call));
    return new Set(refused.map(({ cause }) => cause)).size === 3;
  });
  await load.finish();

  const mayKeepEstimate = (call: Call) => Boolean(damage.mayKeepEstimate?.(call)) && call.sentAtMs < wholeAtMs;
  const [leases, usage, orphaned, duplicated] = await Promise.all([
    lasting(() => leakedLeases(rig)),
    lasting(async () => [...(await wrongUsage(rig, load, mayKeepEstimate)), ...(await wrongSums(rig))]),
    lasting(() => orphans(rig)),
    lasting(() => duplicates(rig)),
  ]);
  const breaches = {
    'no request fails that the fault should spare': harmedClients(load, damage, wholeAtMs),
    'no part dies by itself': rig.parts.flatMap(({ crashes }) => crashes.splice(0)),
    'no leaked lease': leases,
    'one usage row for each dispatched request': usage,
    'no limit exceeded': exceededLimits(rig, load, damage),
    'no orphan': orphaned,
    'no duplicate replica': [...duplicated, ...needlessStarts(rig, startedAtMs, damage.replacements)],
  };
  expect(
    Object.entries(breaches).flatMap(([rule, found]) => found.slice(0, 10).map((one) => `${rule}: ${one}`)),
  ).toEqual([]);

  const endings = tally(load.calls.map((call) => (load.isLimited(call) ? 'limited' : call.ending)));
  return `requests ${JSON.stringify(endings)}, peaks ${JSON.stringify(peaksOf(rig, load))}`;
}
