import { describe, expect, it } from 'vitest';
import { BlockCache } from './block-cache.js';

/** Runs a sequence through the cache and says which of its blocks were hits. */
function use(cache, hashes) {
  const blocks = hashes.map((hash) => cache.pin(hash));
  const hits = blocks.map((block) => block.filled);
  for (const block of blocks) block.filled = true;
  cache.unpin(blocks);
  return hits;
}

describe('BlockCache', () => {
  it('evicts the least recently used block', () => {
    const cache = new BlockCache(2);
    for (const hash of [1, 2, 1, 3]) use(cache, [hash]);
    expect(use(cache, [1, 2])).toEqual([true, false]);
  });

  it('evicts the tail of a sequence before its prefix', () => {
    const cache = new BlockCache(3);
    use(cache, [1, 2, 3]);
    use(cache, [9]);
    expect(use(cache, [1, 2, 3])).toEqual([true, true, false]);
  });

  it('never evicts a pinned block', () => {
    const cache = new BlockCache(2);
    cache.pin(1).filled = true;
    for (const hash of [2, 3, 4]) use(cache, [hash]);
    expect(use(cache, [1])).toEqual([true]);
  });

  it('counts a shared block once, and a block kept for reuse not at all', () => {
    const cache = new BlockCache(4);
    use(cache, [7]);
    for (const hash of [1, 1, 2]) cache.pin(hash);
    expect(cache.usage).toBe(0.5);
    expect(cache.fits([1, 2, 3, 4], 0, 4)).toBe(true);
    expect(cache.fits([1, 7, 3, 4], 0, 4)).toBe(false);
  });
});
