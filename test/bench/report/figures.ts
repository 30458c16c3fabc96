// What the tables derive from a series. Each function gives one value for each round.
import { direct } from '../contenders/direct.js';
import type { Figures } from '../measure.js';
import type { Series } from '../rounds.js';
import { sum } from '../statistics.js';

export function each({ rounds }: Series, figure: (figures: Figures) => number): number[] {
  return rounds.map(figure);
}

/** Without a role, over all of the contender's processes. */
export function cpuMsPerRequest(series: Series, role?: string): number[] {
  return each(series, ({ cpuMs, requests }) => (role ? (cpuMs[role] ?? NaN) : sum(Object.values(cpuMs))) / requests);
}

export function gapMs(series: Series): number[] {
  return each(series, ({ gapP99Ms }) => gapP99Ms);
}

/** To the first byte, beyond that of a call straight to an engine. */
export function addedMs(series: Series, all: readonly Series[], rank: 'p50' | 'p99'): number[] {
  const firstByte = (one: Series): number[] => each(one, ({ firstByteMs }) => firstByteMs[rank]);
  return minus(firstByte(series), firstByte(seriesOf(all, direct.name)));
}

// Comparisons are made within a round, where both sides had the same schedule at nearly the same time.

export function minus(values: readonly number[], others: readonly number[]): number[] {
  return values.map((value, round) => value - (others[round] ?? NaN));
}

/** Noise can make a small added latency negative, and a ratio to that means nothing. */
export function over(values: readonly number[], others: readonly number[]): number[] {
  return values.map((value, round) => {
    const other = others[round] ?? NaN;
    return value >= 0 && other > 0 ? value / other : NaN;
  });
}

export function seriesWhere(all: readonly Series[], matches: (series: Series) => boolean): Series {
  const found = all.find(matches);
  if (!found) throw new Error('the scenario lacks a series that its table compares with');
  return found;
}

export function seriesOf(all: readonly Series[], name: string): Series {
  return seriesWhere(all, ({ contender }) => contender === name);
}
