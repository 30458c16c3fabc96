import type { Prompt } from '../ticket.js';
import { tokensIn } from './blocks.js';

/** What an entry costs in the two maps that hold it, with their unused room, as measured on Node 20. */
export const bytesPerEntry = 160;

export interface CacheLimits {
  readonly entries: number;
  readonly tokens: number;
}

interface Cache {
  /** Each block's tokens by its hash, least recently used first. */
  readonly blocks: Map<number, number>;
  tokens: number;
}

/** Eviction overshoots a little, because finding a map's oldest entry is only cheap in bulk. */
const evictTo = 0.98;

/** Of the prompts that branch off the same prefix, one in this many is free to warm another replica. */
const branchesPerSpread = 8;
const maxBranchPoints = 4096;

/** A guess at what each replica of one model has cached, made from the prompts that were sent to it. */
export class PrefixIndex<Holder> {
  readonly #caches = new Map<Holder, Cache>();
  /** Who was last sent each block. It finds the warm replica without asking them all. */
  readonly #lastHolder = new Map<number, Holder>();
  /** Who had it before, for the few blocks that have been on two. It takes over when the last holder loses the block. */
  readonly #earlierHolder = new Map<number, Holder>();
  readonly #branches = new Map<number, number>();

  get entries(): number {
    let entries = 0;
    for (const { blocks } of this.#caches.values()) entries += blocks.size;
    return entries;
  }

  /**
   * The replica with the longest match. `shouldSpread` is now and then true for a prefix that many prompts share, such as
   * a system prompt. Without that, the first replica to see it would get every conversation.
   */
  warmest({ prefix: { hashes } }: Prompt): { holder: Holder | undefined; shouldSpread: boolean } {
    const last = hashes[leadingIn(this.#lastHolder, hashes) - 1];
    if (last === undefined) return { holder: undefined, shouldSpread: false };
    let branches = 1;
    if (last !== hashes.at(-1)) {
      if (this.#branches.size >= maxBranchPoints) this.#branches.clear();
      branches += this.#branches.get(last) ?? 0;
      this.#branches.set(last, branches);
    }
    return { holder: this.#lastHolder.get(last), shouldSpread: branches % branchesPerSpread === 0 };
  }

  matchedBlocks(holder: Holder, { prefix }: Prompt): number {
    const cache = this.#caches.get(holder);
    return cache ? leadingIn(cache.blocks, prefix.hashes) : 0;
  }

  /** The first block goes in last, so that a prompt is evicted from its end, as an engine does it. */
  record(holder: Holder, prompt: Prompt, limits: CacheLimits): void {
    const cache = this.#caches.get(holder) ?? { blocks: new Map<number, number>(), tokens: 0 };
    this.#caches.set(holder, cache);
    const { hashes } = prompt.prefix;
    for (let i = hashes.length - 1; i >= 0; i--) {
      const hash = hashes[i] ?? 0;
      const tokens = tokensIn(i + 1, prompt) - tokensIn(i, prompt);
      cache.tokens += tokens - (cache.blocks.get(hash) ?? 0);
      cache.blocks.delete(hash);
      cache.blocks.set(hash, tokens);
      const last = this.#lastHolder.get(hash);
      if (last === holder) continue;
      if (last !== undefined) this.#earlierHolder.set(hash, last);
      this.#lastHolder.set(hash, holder);
    }

    if (cache.blocks.size <= limits.entries && cache.tokens <= limits.tokens) return;
    for (const hash of cache.blocks.keys()) {
      if (cache.blocks.size <= evictTo * limits.entries && cache.tokens <= evictTo * limits.tokens) break;
      this.#evict(holder, cache, hash);
    }
  }

  /** The replica never ran this prompt after all. It keeps the blocks that it had before. */
  retract(holder: Holder, { prefix }: Prompt, keptBlocks: number): void {
    const cache = this.#caches.get(holder);
    if (cache) for (const hash of prefix.hashes.slice(keptBlocks)) this.#evict(holder, cache, hash);
  }

  forget(isGone: (holder: Holder) => boolean): void {
    for (const [holder, cache] of this.#caches) {
      if (!isGone(holder)) continue;
      for (const hash of cache.blocks.keys()) this.#evict(holder, cache, hash);
      this.#caches.delete(holder);
    }
  }

  #evict(holder: Holder, cache: Cache, hash: number): void {
    cache.tokens -= cache.blocks.get(hash) ?? 0;
    cache.blocks.delete(hash);
    const earlier = this.#earlierHolder.get(hash);
    if (this.#lastHolder.get(hash) === holder) {
      if (earlier === undefined) this.#lastHolder.delete(hash);
      else this.#lastHolder.set(hash, earlier);
    } else if (earlier !== holder) {
      return;
    }
    this.#earlierHolder.delete(hash);
  }
}

/** How many of the hashes, from the first, are known. A known block implies those before it, so bisection finds it. */
function leadingIn(known: ReadonlyMap<number, unknown>, hashes: readonly number[]): number {
  let [low, high] = [0, hashes.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (known.has(hashes[middle] ?? 0)) low = middle + 1;
    else high = middle;
  }
  return low;
}
