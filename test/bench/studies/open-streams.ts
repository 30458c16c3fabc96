// What a stream takes in memory while it is open.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../../common/errors.js';
import { until } from '../../../common/until.js';
import type { Sim } from '../../harness/sim.js';
import type { Contender } from '../contenders/contender.js';
import { floor } from '../contenders/floor.js';
import { llmgw } from '../contenders/llmgw.js';
import { plainEnvoy } from '../contenders/plain-envoy.js';
import type { Client, Outcome, RequestShape } from '../load/client.js';
import { requireWhole } from '../load/reply-checks.js';
import { warmUp } from '../load/warm-up.js';
import { residentKb } from '../machine/memory.js';
import { verdict } from '../report/markdown.js';
import { type Setting, withRig } from '../rig.js';
import { sum } from '../statistics.js';
import type { Study } from './study.js';

interface Crowd {
  readonly streams: number;
  readonly promptBytes: number;
}

/** Envoy takes two file descriptors for each stream, and keeps its body. */
const [many, large]: readonly Crowd[] = [
  { streams: 9000, promptBytes: 2048 },
  { streams: 4000, promptBytes: 409_600 },
];
const pickerLimitKb = 30;
const waveLimitMs = 30_000;

export const openStreams: Study = {
  name: 'open-streams',
  async run(setting, peers) {
    const rows = [['', 'Streams', 'Prompt, KB', 'KB for each', 'Envoy', 'Picker', '']];
    const trials = [
      ...[plainEnvoy, floor, llmgw, ...peers].map((contender) => [contender, many] as const),
      ...[plainEnvoy, llmgw].map((contender) => [contender, large] as const),
    ];
    for (const [contender, crowd] of trials) {
      const streams = Math.ceil(crowd.streams * (contender.rateShare ?? 1) * setting.effort.scale);
      setting.say(`open-streams: ${contender.name}, ${streams} of ${crowd.promptBytes} bytes`);
      let remark = '';
      // A peer's own limit is a finding, and must not cost the rest of the run.
      const kb = await kbPerStream(contender, { ...crowd, streams }, setting).catch(
        (error: unknown): Record<string, number> => {
          if (!peers.includes(contender) || setting.signal.aborted) throw error;
          remark = messageOf(error).split('\n', 1).join();
          return {};
        },
      );
      rows.push([
        ...[contender.name, `${streams}`, `${crowd.promptBytes / 1024}`],
        ...[remark ? undefined : sum(Object.values(kb)), kb.envoy, kb.picker].map((value) => value?.toFixed(0) ?? '–'),
        contender === llmgw ? verdict(kb.picker ?? NaN, pickerLimitKb, ' KB') : remark,
      ]);
    }
    return { title: 'Resident memory for an open stream', rows };
  },
};

/** By role. The processes are new each time, since memory that one has freed would hide the next growth. */
function kbPerStream(contender: Contender, crowd: Crowd, setting: Setting): Promise<Record<string, number>> {
  return withRig(setting, async (rig) => {
    const engines = await rig.startEngines({ 'kv-tokens': 1e9 });
    const { target, pids } = await rig.start(contender, { engineUrls: engines.map(({ url }) => url) });
    const [client, shape] = [rig.connect(target), { promptBytes: crowd.promptBytes, tokens: 4, isStreamed: true }];
    await warmUp(client, shape, crowd.streams / 9);

    await Promise.all(engines.map((engine) => engine.setFaults({ stall: true })));
    // The first ones fill the room that the heaps had to spare, and are not counted.
    const [first, replies]: [number, Promise<Outcome>[]] = [Math.floor(crowd.streams / 3), []];
    await openUpTo(first, replies, { client, shape, engines });
    const before = residentKb(pids);
    await openUpTo(crowd.streams, replies, { client, shape, engines });
    const after = residentKb(pids);
    await Promise.all(engines.map((engine) => engine.setFaults({})));
    requireWhole(await Promise.all(replies));
    return Object.fromEntries(
      Object.entries(after).map(([role, kb]) => [role, (kb - (before[role] ?? NaN)) / (crowd.streams - first)]),
    );
  });
}

/** In waves, each of which must reach the engines before the next is sent. */
async function openUpTo(
  count: number,
  replies: Promise<Outcome>[],
  { client, shape, engines }: { client: Client; shape: RequestShape; engines: readonly Sim[] },
): Promise<void> {
  const held = async (): Promise<number> =>
    sum((await Promise.all(engines.map((engine) => engine.stats()))).map(({ running, waiting }) => running + waiting));
  while (replies.length < count) {
    replies.push(...Array.from({ length: Math.min(20, count - replies.length) }, () => client.send(shape)));
    await until(async () => (await held()) === replies.length, waveLimitMs, 2);
    if ((await held()) < replies.length) {
      const ended = await Promise.race([...replies, sleep(0)]);
      const cause = ended?.kind === 'incomplete' ? `; one ended with: ${ended.problem}` : '';
      throw new Error(`only ${await held()} streams would open${cause}`);
    }
  }
}
