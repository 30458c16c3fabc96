import type { Random } from '../../common/random.js';

/** Chooses one of at least one score, and returns its index. */
export type Selector = (scores: readonly number[], draw: Draw) => number;

export interface Draw {
  readonly random: Random;
  /** How many decisions this model has had under this profile. */
  readonly turn: number;
}

const tolerance = 1e-9;

/** Ties go to a random one, or a quiet fleet would serve everything from its first replica. */
export const maxScore: Selector = (scores, { random }) => {
  const best = Math.max(...scores);
  const tied = scores.flatMap((score, index) => (score >= best - tolerance ? index : []));
  return tied[Math.floor(random() * tied.length)] ?? 0;
};

/** The better of two different ones drawn at random. */
export const powerOfTwoChoices: Selector = (scores, { random }) => {
  const first = Math.floor(random() * scores.length);
  const second = (first + 1 + Math.floor(random() * (scores.length - 1))) % scores.length;
  return (scores[second] ?? 0) > (scores[first] ?? 0) ? second : first;
};

/** Draws with the scores as logits. At temperature 0 it is `maxScore`. */
export function softmax(temperature: number): Selector {
  if (temperature === 0) return maxScore;
  return (scores, { random }) => {
    const best = Math.max(...scores);
    const weights = scores.map((score) => Math.exp((score - best) / temperature));
    let remaining = random() * weights.reduce((sum, weight) => sum + weight);
    const drawn = weights.findIndex((weight) => (remaining -= weight) < 0);
    return drawn === -1 ? scores.indexOf(best) : drawn;
  };
}

export const roundRobin: Selector = (scores, { turn }) => turn % scores.length;
