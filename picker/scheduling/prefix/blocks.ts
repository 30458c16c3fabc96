/** A prompt's fingerprint. Each hash covers everything up to the end of its block, so equal hashes mean equal prefixes. */
export interface PrefixKey {
  /** One for each whole block. */
  readonly hashes: readonly number[];
  readonly bytes: number;
}

const smallestBlockBytes = 256;
const blocksPerDoubling = 32;

/**
 * Where each block ends. Blocks grow with their offset, so a match is always known to about 3% of its length, and a 400 KB
 * conversation needs 210 hashes where fixed blocks would need 1,600.
 */
export const blockEnds: readonly number[] = (() => {
  const ends: number[] = [];
  for (let end = 0; end < 2 ** 28; ends.push(end)) {
    end += Math.max(smallestBlockBytes, 2 ** Math.floor(Math.log2(end)) / blocksPerDoubling);
  }
  return ends;
})();

/** The tokens in the first `blocks` blocks of a prompt. */
export function tokensIn(
  blocks: number,
  { prefix, promptTokens }: { prefix: PrefixKey; promptTokens: number },
): number {
  return blocks === 0 ? 0 : Math.floor((promptTokens * (blockEnds[blocks - 1] ?? 0)) / prefix.bytes);
}
