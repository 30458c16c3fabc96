import { tokenize, type Tokens } from './tokens.js';

/** A 53-bit hash for each full block, which covers the salt and every token up to that block's end. */
export function hashBlocks(tokens: Tokens, blockSize: number, salt = ''): number[] {
  const hash = new RunningHash();
  for (const token of tokenize(salt)) hash.add(token);
  hash.add(salt.length);
  const hashes: number[] = [];
  let inBlock = 0;
  for (const token of tokens) {
    hash.add(token);
    if (++inBlock < blockSize) continue;
    hashes.push(hash.value);
    inBlock = 0;
  }
  return hashes;
}

export function hashTokens(tokens: Tokens): number {
  const hash = new RunningHash();
  for (const token of tokens) hash.add(token);
  return hash.value;
}

/** Two 32-bit multiply-and-shift lanes: one alone would collide within a cache of a few hundred thousand blocks. */
class RunningHash {
  private low = 0x243f6a88;
  private high = 0x13198a2e;

  add(token: number): void {
    const low = Math.imul(this.low ^ token, 0x85ebca6b);
    const high = Math.imul(this.high + token, 0xc2b2ae35);
    this.low = low ^ (low >>> 15);
    this.high = high ^ (high >>> 13) ^ this.low;
  }

  get value(): number {
    return (this.high >>> 11) * 2 ** 32 + (this.low >>> 0);
  }
}
