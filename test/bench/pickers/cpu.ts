// What three pickers cost beside one, with the same traffic, Redis and PostgreSQL.
import { Admin } from '../../harness/admin.js';
import { Gateway } from '../../harness/gateway.js';
import { type Stores, Trio } from '../../harness/trio.js';
import { type Contender, envoyWorkers, model } from '../contenders/contender.js';
import { Client } from '../load/client.js';
import { warmUp } from '../load/warm-up.js';
import { cpuMsPerRequest, each, minus, over, seriesWhere } from '../report/figures.js';
import { spread, table } from '../report/markdown.js';
import type { Result, Series } from '../rounds.js';
import type { Scenario } from '../scenarios.js';
import { median, sum } from '../statistics.js';

const short = { promptBytes: 2048, tokens: 16, isStreamed: false };
const traffic = {
  busy: { ...short, name: '100 a second', perSecond: 100 },
  idle: { ...short, name: 'no requests', perSecond: 0 },
  /** What each of three gets. Only the one picker's figure is shown, but both get it, so that they are equally warm. */
  third: { ...short, name: '33 a second', perSecond: 33 },
};

/** Never reached, but every request must ask Redis. */
const limits = { rpm: 1e6, concurrency: 1e4 };

function withPickers(count: 1 | 3, stores: Stores, warmUpRequestsEach: number): Contender {
  return {
    name: `${count}`,
    async start({ engineUrls, envoy }) {
      const endpoints = engineUrls.map((url) => ({ url }));
      const config = { envoy: { workers: envoyWorkers }, models: [{ name: model, endpoints }] };
      const flags = ['--no-restart', ...(await stores.flagsFor(count))];
      const gateway = await Gateway.start(config, flags, { LLMGW_ENVOY: envoy });
      const trio = new Trio(gateway);
      const first = count === 1 ? 0 : await trio.coordinator();
      const pickers = trio.pickers.map(({ pid }, i) => [i === first ? 'coordinator' : `picker ${i}`, pid]);
      const { key } = await new Admin(gateway.announced).createKey(limits);
      const target = { urls: [gateway.url], model, apiKey: key };
      // Each picker's JIT must have seen as many requests.
      const client = new Client(target);
      await warmUp(client, short, count * warmUpRequestsEach)
        .catch((error: unknown) => gateway.stop().then(() => Promise.reject(error)))
        .finally(() => client.close());
      return {
        target,
        pids: { ...Object.fromEntries(pickers), envoy: gateway.pidOf('envoy'), control: gateway.pidOf('control') },
        stop: () => gateway.stop(),
      };
    },
  };
}

export function cpuScenario(stores: Stores, warmUpRequestsEach: number): Scenario {
  const contenders = [withPickers(1, stores, warmUpRequestsEach), withPickers(3, stores, warmUpRequestsEach)];
  return {
    name: 'pickers',
    compares: 'contenders',
    tokenMs: 0,
    contenders,
    traffic: Object.values(traffic),
  };
}

const allPickers = /^(coordinator|picker)/;

const cpuMs = (series: Series, roles: RegExp): number[] =>
  each(series, (round) => sum(Object.entries(round.cpuMs).flatMap(([role, ms]) => (roles.test(role) ? ms : []))));

export function cpuReport({ series }: Result): { markdown: string; ratio: number } {
  const [one, three] = ['1', '3'].map((count) => {
    const [busy, idle, third] = Object.values(traffic).map((kind) =>
      seriesWhere(series, (found) => found.contender === count && found.traffic === kind),
    ) as [Series, Series, Series];
    const requests = each(busy, (round) => round.requests);
    const windowsMs = each(idle, (round) => round.windowMs);
    const perRequest = over(cpuMs(busy, allPickers), requests);
    const beyondIdle = (roles: RegExp): number[] => over(minus(cpuMs(busy, roles), cpuMs(idle, roles)), requests);
    return {
      "All pickers' CPU per request, ms": perRequest,
      [`The same, with the one picker at ${traffic.third.name}, ms`]:
        count === '1' ? cpuMsPerRequest(third, 'coordinator') : perRequest,
      'The first row beyond idle, ms': beyondIdle(allPickers),
      "Of that, the coordinator's, ms": beyondIdle(/^coordinator/),
      'All pickers idle, % of a core': over(cpuMs(idle, allPickers), windowsMs).map((share) => 100 * share),
      'Time to first byte, p50, ms': each(busy, ({ firstByteMs }) => firstByteMs.p50),
    };
  }) as [Record<string, number[]>, Record<string, number[]>];

  const rows = Object.entries(one).map(([name, alone]) => {
    const together = three[name] ?? [];
    return { name, alone, together, ratios: over(together, alone) };
  });
  return {
    markdown: table([
      [`2 KB prompt, short reply, ${traffic.busy.name}`, 'One picker', 'Three', 'Ratio'],
      ...rows.map(({ name, alone, together, ratios }) => [name, spread(alone), spread(together), spread(ratios, '×')]),
    ]),
    ratio: median(rows[0]?.ratios ?? []),
  };
}
