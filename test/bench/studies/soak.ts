// Whether memory stays level under steady load.
import { llmgw } from '../contenders/llmgw.js';
import type { RequestShape } from '../load/client.js';
import { arrivalTimesMs, sendOnSchedule } from '../load/open-loop.js';
import { requireWhole } from '../load/reply-checks.js';
import { residentKb } from '../machine/memory.js';
import { times, verdict } from '../report/markdown.js';
import { withRig } from '../rig.js';
import { traffic } from '../scenarios.js';
import { median } from '../statistics.js';
import type { Study } from './study.js';

const [minutes, perSecond, samplesPerThird] = [15, 50, 30];

function shapeOf(i: number): RequestShape {
  if (i % 500 === 0) return { ...traffic.busy, imageBytes: 2e6 };
  if (i % 100 === 0) return traffic.large;
  return i % 2 === 0 ? traffic.short : traffic.busy;
}

export const soak: Study = {
  name: 'soak',
  run: (setting) =>
    withRig(setting, async (rig) => {
      const { effort, signal, say } = setting;
      // With small caches, the picker's index of them is full within the first third.
      const engines = await rig.startEngines({ 'kv-tokens': 1e6, 'token-ms': 5 });
      const { target, pids } = await rig.start(llmgw, { engineUrls: engines.map(({ url }) => url) });
      const client = rig.connect(target);
      const seconds = 60 * minutes * effort.scale;
      say(`soak: ${seconds} s`);
      let sent = 0;
      const samples: Record<string, number>[] = [];
      const timer = setInterval(() => samples.push(residentKb(pids)), (1000 * seconds) / 3 / samplesPerThird);
      const run = sendOnSchedule(arrivalTimesMs(perSecond, seconds, 1), () => client.send(shapeOf(sent++)), signal);
      requireWhole((await run.finally(() => clearInterval(timer))).outcomes);
      const thirds = [0, 1, 2].map((i) => samples.slice(i * samplesPerThird, (i + 1) * samplesPerThird));
      const rows = ['envoy', 'picker', 'control', 'redis'].map((role) => {
        const mb = thirds.map((third) => median(third.map((one) => one[role] / 1024)));
        const ratio = mb[2] / mb[1];
        return [role, ...mb.map((one) => one.toFixed(0)), times(ratio), verdict(ratio, 1.05, '×')];
      });
      return {
        title: `Resident memory, MB, over ${sent} requests in ${minutes * effort.scale} minutes`,
        rows: [['', 'First third', 'Second', 'Last', 'Last ÷ second', ''], ...rows],
      };
    }),
};
