import { seededRandom } from '../../../common/random.js';
import { hashTokens } from './block-hashes.js';
import type { Tokens } from './tokens.js';

/** A unit vector that depends on the tokens alone. Similar texts are no closer than any others. */
export function embed(tokens: Tokens, dimensions: number): Float32Array {
  const random = seededRandom(hashTokens(tokens));
  const vector = Float32Array.from({ length: dimensions }, () => random() - 0.5);
  const length = Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0));
  return vector.map((value) => value / length);
}
