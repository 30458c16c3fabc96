// Tokens never enter the picker, so a long stream should cost it no more than a short one.
import type { Series } from '../rounds.js';
import { replyLengths, type Traffic } from '../scenarios.js';
import { median } from '../statistics.js';
import { cpuMsPerRequest, each, over, seriesWhere } from './figures.js';
import { loadRows } from './load-rows.js';
import { spread, table } from './markdown.js';

const { short, long, idle } = replyLengths;
const limit = 1.2;

export function replyLengthsTable(all: readonly Series[]): string {
  const pickerMs = (series: Series): number[] => each(series, ({ cpuMs }) => cpuMs.picker ?? NaN);
  const backgroundMs = pickerMs(under(idle, all));
  const row = (label: string, figure: (series: Series) => number[]): string[] => [
    label,
    ...all.map((series) => spread(figure(series))),
  ];
  return table([
    ['', ...all.map(({ traffic }) => traffic.name)],
    row('Picker CPU in the window, ms', pickerMs),
    row('of which background, %', (series) => over(backgroundMs, pickerMs(series)).map((share) => 100 * share)),
    row('Picker CPU per request, ms', (series) => cpuMsPerRequest(series, 'picker')),
    row('Envoy CPU per request, ms', (series) => cpuMsPerRequest(series, 'envoy')),
    ...loadRows(all),
  ]);
}

/** Nothing is subtracted: both sides carry the same window's worth of background. */
export function replyLengthsVerdict(all: readonly Series[]): { isMet: boolean; sentence: string } {
  const ratios = over(cpuMsPerRequest(under(long, all), 'picker'), cpuMsPerRequest(under(short, all), 'picker'));
  const isMet = median(ratios) <= limit;
  const ratio = `Picker CPU per request, ${long.name} ÷ ${short.name}: ${spread(ratios, '×')} in ${ratios.length} rounds.`;
  return { isMet, sentence: `${ratio} The target of at most ${limit}× is ${isMet ? 'met' : 'missed'}.` };
}

function under(traffic: Traffic, all: readonly Series[]): Series {
  return seriesWhere(all, (series) => series.traffic === traffic);
}
