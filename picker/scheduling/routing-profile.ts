import type { RoutingProfileConfig } from '../../common/config/routing-schema.js';
import type { Candidate } from './candidate.js';
import { filters } from './filters.js';
import { meanOfKnown, type ScorerName, scorers, type Tuning } from './scorers.js';
import { type Draw, maxScore, powerOfTwoChoices, roundRobin, type Selector, softmax } from './selectors.js';

/** Filters, weighted scorers and a selector: how one kind of traffic chooses among the replicas that have room. */
export class RoutingProfile {
  /** Whether a lower pool is used only once those above it are full. */
  readonly takesPoolsInOrder: boolean;
  /** Round-robin must see every replica, however many there are. */
  readonly needsAllReplicas: boolean;
  readonly #filters: RoutingProfileConfig['filters'];
  readonly #weights: (readonly [ScorerName, number])[];
  readonly #select: Selector;
  readonly #tuning: Tuning;

  constructor(config: RoutingProfileConfig, { targetWaiting, kvCeiling }: Omit<Tuning, 'overlapWeight'>) {
    this.takesPoolsInOrder = config.pools === 'in-order';
    this.needsAllReplicas = config.picker.type === 'round-robin';
    this.#filters = config.filters;
    this.#tuning = { targetWaiting, kvCeiling, overlapWeight: config.overlap_weight };
    // Between two scrapes only `inflight` changes. Without it, a burst would all go to the same replica.
    const weights = { ...config.scorers, inflight: config.scorers.inflight || 1 };
    this.#weights = (Object.keys(scorers) as ScorerName[]).flatMap((scorer) =>
      weights[scorer] ? [[scorer, weights[scorer]] as const] : [],
    );
    this.#select = {
      'max-score': maxScore,
      p2c: powerOfTwoChoices,
      softmax: softmax(config.picker.temperature),
      'round-robin': roundRobin,
    }[config.picker.type];
  }

  /** The selected candidate, then the others that passed the filters from best to worst, then the rest. */
  rank<Ranked extends Candidate>(candidates: readonly Ranked[], draw: Draw): Ranked[] {
    let kept = candidates;
    for (const name of this.#filters) {
      const passed = kept.filter(filters[name](kept));
      if (passed.length > 0) kept = passed;
    }
    const { totals } = this.score(kept);
    const selected = this.#select(totals, draw);
    const ranked = kept
      .map((candidate, i) => ({ candidate, order: i === selected ? Infinity : (totals[i] ?? 0), tie: draw.random() }))
      .sort((a, b) => b.order - a.order || a.tie - b.tie)
      .map(({ candidate }) => candidate);
    if (kept === candidates) return ranked;
    return [...ranked, ...candidates.filter((one) => !kept.includes(one)).sort((a, b) => a.inflight - b.inflight)];
  }

  /** Where a scorer cannot tell, the candidate gets the others' mean, so that it gets its share and no more. */
  score(candidates: readonly Candidate[]): { totals: number[]; byScorer: Map<ScorerName, number[]> } {
    let totals = candidates.map(() => 0);
    const byScorer = new Map<ScorerName, number[]>();
    for (const [scorer, weight] of this.#weights) {
      const rated = scorers[scorer](candidates, this.#tuning);
      const neutral = meanOfKnown(rated) ?? 0.5;
      const values = rated.map((value) => value ?? neutral);
      byScorer.set(scorer, values);
      totals = totals.map((total, i) => total + weight * (values[i] ?? 0));
    }
    return { totals, byScorer };
  }
}
