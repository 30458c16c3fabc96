import type { Series } from '../rounds.js';
import { sum } from '../statistics.js';
import { each } from './figures.js';
import { spread } from './markdown.js';

/** The rows by which a reader can tell whether the load generator or the engines were the limit. */
export function loadRows(all: readonly Series[]): string[][] {
  const lateness = (series: Series): string => spread(each(series, ({ latenessP99Ms }) => latenessP99Ms));
  const busy = (series: Series): string => spread(each(series, (one) => (100 * one.loadCpuMs) / one.windowMs));
  return [
    [
      'Requests a second',
      ...all.map((series) => spread(each(series, (one) => (1000 * one.requests) / one.windowMs).slice(0, 1))),
    ],
    ['Whole replies', ...all.map(wholeReplies)],
    ['Generator late by, p99, ms', ...all.map(lateness)],
    ['Generator and engines, % of a core', ...all.map(busy)],
  ];
}

function wholeReplies(series: Series): string {
  const requests = sum(each(series, ({ sent }) => sent));
  const incomplete = sum(each(series, ({ problems }) => problems.length));
  return requests === 0 ? '–' : `${requests - incomplete} of ${requests}`;
}
