import type { Candidate } from './candidate.js';

/** Rates each candidate, in order, from 0 to 1, where 1 is best; `undefined` where it cannot tell. */
type Scorer = (candidates: readonly Candidate[], tuning: Tuning) => (number | undefined)[];

export interface Tuning {
  readonly targetWaiting: number;
  readonly kvCeiling: number;
  readonly overlapWeight: number;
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
const inflight: Scorer = (candidates) => byCost(candidates, (one, size) => one.inflight / size);

const prefix: Scorer = (candidates) =>
  candidates.map(({ matchedTokens, promptTokens }) => matchedTokens / Math.max(1, promptTokens));

/** A first token also takes a decode step, worth about this much prefill. Beside it, a few tokens must not decide. */
const stepTokens = 256;

/** By the uncached tokens that a replica must get through before this request's first token. */
const tokenLoad: Scorer = (candidates) =>
  byCost(candidates, (one, size) => one.prefillTokens / size + one.promptTokens - one.matchedTokens + stepTokens);

/** By the prefill that the request would need there, weighted, plus what the replica already holds for decoding. */
const blockCost: Scorer = (candidates, { overlapWeight }) =>
  byCost(candidates, (one, size) => overlapWeight * (one.promptTokens - one.matchedTokens) + one.activeTokens / size);

const poolPriority: Scorer = (candidates) => {
  const highest = Math.max(...candidates.map(({ priority }) => priority));
  return candidates.map(({ priority }) => (highest === 0 ? 1 : priority / highest));
};

export const scorers = {
  queue,
  kv,
  load,
  inflight,
  'pool-priority': poolPriority,
  prefix,
  'token-load': tokenLoad,
  'block-cost': blockCost,
};
export type ScorerName = keyof typeof scorers;

/** `size` is a replica's capacity over the mean. */
function byCost(
  candidates: readonly Candidate[],
  cost: (candidate: Candidate, size: number) => number,
): (number | undefined)[] {
  const usualCapacity = meanOfKnown(candidates.map(({ capacity }) => capacity)) ?? 1;
  return lowerIsBetter(candidates.map((one) => cost(one, (one.capacity ?? usualCapacity) / usualCapacity)));
}

function lowerIsBetter(values: readonly (number | undefined)[]): (number | undefined)[] {
  const highest = Math.max(...values.map((value) => value ?? 0));
  return values.map((value) => (value === undefined ? undefined : highest === 0 ? 1 : 1 - value / highest));
}

export function meanOfKnown(values: readonly (number | undefined)[]): number | undefined {
  const known = values.filter((value) => value !== undefined);
  return known.length === 0 ? undefined : known.reduce((sum, value) => sum + value) / known.length;
}
