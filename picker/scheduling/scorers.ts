import type { Candidate } from './candidate.js';

/** Rates each candidate, in order, from 0 to 1, where 1 is best; `undefined` where it cannot tell. */
type Scorer = (candidates: readonly Candidate[], thresholds: Thresholds) => (number | undefined)[];

export interface Thresholds {
  readonly targetWaiting: number;
  readonly kvCeiling: number;
}

const queue: Scorer = (candidates, { targetWaiting }) =>
  candidates.map(({ waiting }) => (waiting === undefined ? undefined : 1 - Math.min(1, waiting / targetWaiting)));

const kv: Scorer = (candidates, { kvCeiling }) =>
  candidates.map(({ kvUsage }) => (kvUsage === undefined ? undefined : kvUsage > kvCeiling ? 0 : 1 - kvUsage));

/** By the time that a replica would need to finish what it runs. A count alone cannot spot a slow replica. */
const load: Scorer = (candidates) =>
  lowerIsBetter(
    candidates.map(({ running, completionsPerSecond }) => {
      if (running === 0) return 0;
      return running === undefined || completionsPerSecond === undefined ? undefined : running / completionsPerSecond;
    }),
  );

/** By this picker's own leases, which unlike a scrape are never out of date. */
const inflight: Scorer = (candidates) => {
  const usualCapacity = meanOfKnown(candidates.map(({ capacity }) => capacity)) ?? 1;
  return lowerIsBetter(candidates.map((candidate) => candidate.inflight / (candidate.capacity ?? usualCapacity)));
};

const poolPriority: Scorer = (candidates) => {
  const highest = Math.max(...candidates.map(({ priority }) => priority));
  return candidates.map(({ priority }) => (highest === 0 ? 1 : priority / highest));
};

export const scorers = { queue, kv, load, inflight, 'pool-priority': poolPriority };
export type ScorerName = keyof typeof scorers;

function lowerIsBetter(values: readonly (number | undefined)[]): (number | undefined)[] {
  const highest = Math.max(...values.map((value) => value ?? 0));
  return values.map((value) => (value === undefined ? undefined : highest === 0 ? 1 : 1 - value / highest));
}

export function meanOfKnown(values: readonly (number | undefined)[]): number | undefined {
  const known = values.filter((value) => value !== undefined);
  return known.length === 0 ? undefined : known.reduce((sum, value) => sum + value) / known.length;
}
