import { direct } from '../contenders/direct.js';
import { llmgw } from '../contenders/llmgw.js';
import { plainEnvoy } from '../contenders/plain-envoy.js';
import type { Series } from '../rounds.js';
import { median } from '../statistics.js';
import { addedMs, cpuMsPerRequest, gapMs, over, seriesOf } from './figures.js';
import { loadRows } from './load-rows.js';
import { spread, table } from './markdown.js';

/** One kind of traffic, with a line for each contender. */
export function contendersTable(all: readonly Series[]): string {
  const plainCpuMs = cpuMsPerRequest(seriesOf(all, plainEnvoy.name));
  const proxies = (label: string, figure: (series: Series) => number[], unit?: string): string[] => [
    label,
    ...all.map((series) => (series.contender === direct.name ? '–' : spread(figure(series), unit))),
  ];
  const columns = [
    ['', ...all.map(({ contender }) => contender)],
    proxies('CPU per request, ms', (series) => cpuMsPerRequest(series)),
    proxies(`÷ ${plainEnvoy.name}`, (series) => over(cpuMsPerRequest(series), plainCpuMs), '×'),
    proxies('Added to first byte, p50, ms', (series) => addedMs(series, all, 'p50')),
    proxies('p99', (series) => addedMs(series, all, 'p99')),
    ...(all[0]?.traffic.isStreamed ? [['Gap, p99, ms', ...all.map((series) => spread(gapMs(series)))]] : []),
    ...loadRows(all),
  ];
  return table([0, ...all.map((_, i) => i + 1)].map((line) => columns.map((column) => column[line] ?? '')));
}

export function ourCpuByRole(all: readonly Series[]): string {
  const ours = seriesOf(all, llmgw.name);
  const roles = new Set(ours.rounds.flatMap(({ cpuMs }) => Object.keys(cpuMs)));
  const shares = [...roles].map((role) => `${role} ${median(cpuMsPerRequest(ours, role)).toFixed(2)}`);
  return `${llmgw.name}'s CPU per request, ms: ${shares.join(', ')}.`;
}
