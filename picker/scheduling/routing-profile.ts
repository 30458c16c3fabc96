import type { RoutingProfileConfig } from '../../common/config/routing-schema.js';
import type { Candidate } from './candidate.js';
import { meanOfKnown, type ScorerName, scorers, type Thresholds } from './scorers.js';
import { type Draw, maxScore, powerOfTwoChoices, roundRobin, type Selector, softmax } from './selectors.js';

/** Weighted scorers and a selector: how one kind of traffic chooses among the replicas that passed the filters. */
export class RoutingProfile {
  readonly #weights: (readonly [ScorerName, number])[];
  readonly #select: Selector;

  constructor(
    config: RoutingProfileConfig,
    private readonly thresholds: Thresholds,
  ) {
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

  /** The selected candidate, then the others from best to worst. */
  rank<Ranked extends Candidate>(candidates: readonly Ranked[], draw: Draw): Ranked[] {
    const { totals } = this.score(candidates);
    const selected = this.#select(totals, draw);
    return candidates
      .map((candidate, i) => ({ candidate, order: i === selected ? Infinity : (totals[i] ?? 0), tie: draw.random() }))
      .sort((a, b) => b.order - a.order || a.tie - b.tie)
      .map(({ candidate }) => candidate);
  }

  /** Where a scorer cannot tell, the candidate gets the others' mean, so that it gets its share and no more. */
  score(candidates: readonly Candidate[]): { totals: number[]; byScorer: Map<ScorerName, number[]> } {
    let totals = candidates.map(() => 0);
    const byScorer = new Map<ScorerName, number[]>();
    for (const [scorer, weight] of this.#weights) {
      const rated = scorers[scorer](candidates, this.thresholds);
      const neutral = meanOfKnown(rated) ?? 0.5;
      const values = rated.map((value) => value ?? neutral);
      byScorer.set(scorer, values);
      totals = totals.map((total, i) => total + weight * (values[i] ?? 0));
    }
    return { totals, byScorer };
  }
}
