import type { Random } from '../../../common/random.js';
import { tokenize, type Tokens } from './tokens.js';

const OPENING = tokenize('Simulated reply:');

// A space and three letters make exactly one token, and none needs escaping in JSON.
const WORDS = tokenize(
  ' the and for old new red big far low dry odd icy sun sea sky fog oak elm ivy hay fox owl elk bee cat dog hen ant' +
    ' ran sat saw met hid dug ate won map key jar cup ink pen box net oar bay dew mud day now yet but our one two ten',
);

/** `length` tokens of nonsense that says it is simulated. */
export function composeReply(length: number, random: Random): Tokens {
  const reply = new Int32Array(length);
  for (let index = 0; index < length; index++) {
    reply[index] = OPENING[index] ?? WORDS[Math.floor(random() * WORDS.length)] ?? 0;
  }
  return reply;
}
