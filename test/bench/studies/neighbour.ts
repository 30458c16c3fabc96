// What one tenant's huge bodies do to the first tokens of another.
import { constants, setPriority } from 'node:os';
import type { Contender } from '../contenders/contender.js';
import { direct } from '../contenders/direct.js';
import { floor } from '../contenders/floor.js';
import { llmgw } from '../contenders/llmgw.js';
import type { Client } from '../load/client.js';
import { arrivalTimesMs, sendOnSchedule } from '../load/open-loop.js';
import { requireWhole } from '../load/reply-checks.js';
import { warmUp } from '../load/warm-up.js';
import { over } from '../report/figures.js';
import { spread, verdict } from '../report/markdown.js';
import { type Rig, type Setting, withRig } from '../rig.js';
import { traffic } from '../scenarios.js';
import { median, quantile } from '../statistics.js';
import type { Study } from './study.js';

const small = { ...traffic.busy, perSecond: 100 };
const huge = { ...small, imageBytes: 20e6 };
const everySeconds = 3;

export const neighbour: Study = {
  name: 'neighbour',
  async run(setting) {
    const rows = [['', 'Quiet', `Beside 20 MB every ${everySeconds} s`, 'Ratio', '']];
    for (const contender of [floor, llmgw]) {
      const { quiet, beside } = await withRig(setting, (rig) => compare(contender, rig, setting));
      const ratios = over(beside, quiet);
      const judged = contender === llmgw ? verdict(median(ratios), 2, '×') : '';
      rows.push([contender.name, spread(quiet), spread(beside), spread(ratios, '×'), judged]);
    }
    return { title: `Added to first byte, p99, ms, at ${small.perSecond} requests a second`, rows };
  },
};

async function compare(
  contender: Contender,
  rig: Rig,
  setting: Setting,
): Promise<{ quiet: number[]; beside: number[] }> {
  const { effort, signal, say } = setting;
  say(`neighbour: ${contender.name}`);
  const engineUrls = (await rig.startEngines()).map(({ url }) => url);
  // The huge bodies have an engine of their own, which gives way to the load that is timed.
  const [other] = await rig.startEngines({}, 1);
  setPriority(other.command.pid, constants.priority.PRIORITY_LOW);
  const { target, otherTarget = target } = await rig.start(contender, { engineUrls, otherEngineUrl: other.url });
  const [ours, noisy] = [rig.connect(target), rig.connect(otherTarget)];
  const straight = rig.connect((await rig.start(direct, { engineUrls })).target);
  const body = noisy.bodyOf(huge);
  requireWhole([await noisy.send(huge, body)]);
  await warmUp(ours, small, effort.warmUpRequests);

  const seconds = 2 * effort.seconds;
  const hugeAtMs = Array.from({ length: Math.ceil(seconds / everySeconds) }, (_, i) => 1000 * everySeconds * i);
  const p99 = async (client: Client, seed: number): Promise<number> => {
    const { outcomes } = await sendOnSchedule(
      arrivalTimesMs(small.perSecond, seconds, seed),
      () => client.send(small),
      signal,
    );
    requireWhole(outcomes);
    return quantile(
      outcomes.flatMap((one) => (one.kind === 'whole' ? one.firstByteMs : [])),
      0.99,
    );
  };
  // Calls straight to the engines run at the same time, and so feel what a huge body does to the load's own core.
  const addedMs = async (seed: number, noiseAtMs: readonly number[]): Promise<number> => {
    const [oursMs, straightMs, noise] = await Promise.all([
      p99(ours, seed),
      p99(straight, seed + effort.rounds),
      sendOnSchedule(noiseAtMs, () => noisy.send(huge, body), signal),
    ]);
    requireWhole(noise.outcomes);
    return oursMs - straightMs;
  };
  const [quiet, beside]: number[][] = [[], []];
  for (let round = 1; round <= effort.rounds; round++) {
    quiet.push(await addedMs(round, []));
    beside.push(await addedMs(round, hugeAtMs));
  }
  return { quiet, beside };
}
