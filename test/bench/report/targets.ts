import { direct } from '../contenders/direct.js';
import { floor } from '../contenders/floor.js';
import { llmgw } from '../contenders/llmgw.js';
import { plainEnvoy } from '../contenders/plain-envoy.js';
import type { Series } from '../rounds.js';
import { type Traffic, traffic } from '../scenarios.js';
import { median } from '../statistics.js';
import { addedMs, cpuMsPerRequest, gapMs, minus, over, seriesOf } from './figures.js';
import { spread, table, verdict } from './markdown.js';

const measures = {
  CPU: (series) => cpuMsPerRequest(series),
  'Added to first byte, p50': (series, all) => addedMs(series, all, 'p50'),
  'Added to first byte, p99': (series, all) => addedMs(series, all, 'p99'),
  'Gap, p99': gapMs,
  'Added to gap, p99': (series, all) => minus(gapMs(series), gapMs(seriesOf(all, direct.name))),
} satisfies Record<string, (series: Series, all: readonly Series[]) => number[]>;

/** llmgw's figure may be at most `limit` times the rival's. */
type Target = readonly [traffic: Traffic, measure: keyof typeof measures, rival: string, limit: number];

const targets: readonly Target[] = [
  ...[traffic.streamed, traffic.large].flatMap((kind): Target[] => [
    [kind, 'CPU', plainEnvoy.name, 1.5],
    [kind, 'CPU', 'llm-d', 0.4],
    [kind, 'CPU', 'LiteLLM', 0.05],
  ]),
  [traffic.short, 'CPU', 'llm-d', 1],
  [traffic.short, 'Added to first byte, p50', 'llm-d', 1],
  [traffic.busy, 'Added to first byte, p99', floor.name, 1.5],
  [traffic.streamed, 'Gap, p99', plainEnvoy.name, 1.1],
  [traffic.streamed, 'Added to gap, p99', plainEnvoy.name, 1.1],
];

/** Those whose traffic was in the run. */
export function targetsTable(series: readonly Series[]): string[] {
  const rows = targets.flatMap(([kind, measure, rival, limit]) => {
    const all = series.filter((one) => one.traffic === kind);
    if (all.length === 0) return [];
    const figureOf = (name: string): number[] => measures[measure](seriesOf(all, name), all);
    const ratios = all.some(({ contender }) => contender === rival)
      ? over(figureOf(llmgw.name), figureOf(rival))
      : [NaN];
    return [[kind.name, measure, rival, spread(ratios, '×'), verdict(median(ratios), limit, '×')]];
  });
  return rows.length > 0 ? ['### Targets', table([['Traffic', 'Measure', 'Over', 'Ratio', ''], ...rows])] : [];
}
