// Ten times the body, or the replicas, may cost at most ten times as much. The keys are in ../tenancy.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { addressOfUrl } from '../../../common/address.js';
import { inParallel } from '../../harness/streams.js';
import { llmgw } from '../contenders/llmgw.js';
import { requireWhole } from '../load/reply-checks.js';
import { warmUp } from '../load/warm-up.js';
import { countCpu, descendantsOf } from '../machine/cpu-time.js';
import { over } from '../report/figures.js';
import { spread, verdict } from '../report/markdown.js';
import { type Rig, type Setting, withRig } from '../rig.js';
import { median, sum } from '../statistics.js';
import type { Study } from './study.js';

type CpuMsPerRequest = (promptBytes: number, requests: number) => Promise<number>;

export const growth: Study = {
  name: 'growth',
  run: (setting) =>
    withRig(setting, async (rig) => {
      setting.say('growth: starting');
      const urls = (await rig.startEngines()).map(({ url }) => url);
      const [few, many] = [await start(20, urls, rig, setting), await start(200, urls, rig, setting)];
      const row = async (
        label: string,
        small: () => Promise<number>,
        large: () => Promise<number>,
      ): Promise<string[]> => {
        const [smallMs, largeMs]: [number[], number[]] = [[], []];
        for (let round = 0; round < setting.effort.rounds; round++) {
          smallMs.push(await small());
          largeMs.push(await large());
        }
        const ratios = over(largeMs, smallMs);
        return [label, spread(smallMs), spread(largeMs), spread(ratios, '×'), verdict(median(ratios), 10, '×')];
      };
      const rows = [
        ['', 'Small', 'Ten times that', 'Ratio', ''],
        await row(
          'A prompt of 400 KB',
          () => few(409_600, 300),
          () => few(4_096_000, 40),
        ),
        await row(
          '20 replicas',
          () => few(2048, 1500),
          () => many(2048, 1500),
        ),
      ];
      return { title: 'CPU per request, ms, four at a time', rows };
    }),
};

async function start(
  replicas: number,
  urls: readonly string[],
  rig: Rig,
  { effort }: Setting,
): Promise<CpuMsPerRequest> {
  const engineUrls = await inParallel({ count: replicas }, (i) => anotherAddressFor(urls[i % urls.length] ?? '', rig));
  const { target, pids } = await rig.start(llmgw, { engineUrls });
  const client = rig.connect(target);
  const shape = { promptBytes: 2048, tokens: 4, isStreamed: true };
  await warmUp(client, shape, effort.warmUpRequests / 2);
  return async (promptBytes, requests) => {
    const [count, cpu] = [Math.ceil(requests * effort.scale), countCpu(pids, descendantsOf)];
    requireWhole(await inParallel({ count, width: 4 }, () => client.send({ ...shape, promptBytes })));
    return sum(Object.values(cpu())) / count;
  };
}

/** To the gateway, each address is a replica to scrape and to choose among. */
async function anotherAddressFor(url: string, { teardown }: Rig): Promise<string> {
  const server = createServer({ noDelay: true }, (socket) =>
    pipeline(socket, connect({ ...addressOfUrl(url), noDelay: true }), socket, () => undefined),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  teardown.add([], async () => void server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
