import { direct } from '../contenders/direct.js';
import { plainEnvoy } from '../contenders/plain-envoy.js';
import type { Series } from '../rounds.js';
import { cpuMsPerRequest, each, minus, over, seriesWhere } from './figures.js';
import { loadRows } from './load-rows.js';
import { spread, table } from './markdown.js';

type Figure = (series: Series) => number[];

/** One kind of traffic, with a column for each contender. */
export function contendersTable(all: readonly Series[]): string {
  const noProxy = seriesWhere(all, ({ contender }) => contender === direct.name);
  const plainProxy = seriesWhere(all, ({ contender }) => contender === plainEnvoy.name);

  const proxyRow = (label: string, figure: Figure, unit?: string): string[] => [
    label,
    ...all.map((series) => (series === noProxy ? '–' : spread(figure(series), unit))),
  ];
  const ratioRow = (label: string, figure: Figure): string[] =>
    proxyRow(`${label} ÷ ${plainEnvoy.name}'s`, (series) => over(figure(series), figure(plainProxy)), '×');

  const latencyRows = (rank: 'p50' | 'p99'): string[][] => {
    const firstByte: Figure = (series) => each(series, ({ firstByteMs }) => firstByteMs[rank]);
    const added: Figure = (series) => minus(firstByte(series), firstByte(noProxy));
    return [
      [`First byte, ${rank}, ms`, ...all.map((series) => spread(firstByte(series)))],
      proxyRow(`Added, ${rank}, ms`, added),
      ratioRow(`Added, ${rank},`, added),
    ];
  };

  return table([
    ['', ...all.map(({ contender }) => contender)],
    ...latencyRows('p50'),
    ...latencyRows('p99'),
    proxyRow('CPU per request, ms', cpuMsPerRequest),
    proxyRow('of which Envoy', (series) => cpuMsPerRequest(series, 'envoy')),
    proxyRow('of which the picker', (series) => cpuMsPerRequest(series, 'picker')),
    proxyRow('of which control', (series) => cpuMsPerRequest(series, 'control')),
    ratioRow('CPU', cpuMsPerRequest),
    ...loadRows(all),
  ]);
}
