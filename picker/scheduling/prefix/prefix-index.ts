import type { Prompt } from '../ticket.js';
import { tokensIn } from './blocks.js';
import { IntMap } from './int-map.js';
import { SplitIntMap } from './split-int-map.js';

/** What an entry costs in the two maps that hold it, with their unused room. */
export const bytesPerEntry = 48;

export interface CacheLimits {
  readonly entries: number;
  readonly tokens: number;
}

interface Cache {
  readonly id: number;
  /** Each block's entry by its hash, least recently used first. */
  readonly blocks: IntMap;
  tokens: number;
}

/** An entry is one integer: the block's tokens, and below them its claims, which count the prompts that had it. A full count stays full. */
const claimBits = 10;
const maxClaims = 2 ** claimBits - 1;
const maxBlockTokens = 2 ** (31 - claimBits) - 1;

const entryOf = (tokens: number, claims: number): number =>
  (Math.min(tokens, maxBlockTokens) << claimBits) | Math.min(claims, maxClaims);
const tokensOf = (entry: number): number => entry >> claimBits;
const claimsOf = (entry: number): number => entry & maxClaims;

/** Eviction overshoots a little, because finding a map's oldest entry is only cheap in bulk. */
const evictTo = 0.98;

/** Of the prompts that branch off the same prefix, one in this many is free to warm another replica. */
const branchesPerSpread = 8;
const maxBranchPoints = 4096;

/** A guess at what each replica of one model has cached, made from the prompts that were sent to it. */
export class PrefixIndex<Holder> {
  readonly #caches = new Map<Holder, Cache>();
  /** By their caches' ids. */
  readonly #holders = new Map<number, Holder>();
  #lastId = 0;
  /** The cache that was last sent each block. It finds the warm replica without asking them all. */
  readonly #lastHolder = new SplitIntMap();
  /** Which had it before, for the few blocks that have been in two. It takes over when the last holder loses the block. */
  readonly #earlierHolder = new SplitIntMap();
  readonly #branches = new Map<number, number>();

  get bytes(): number {
    let bytes = this.#lastHolder.bytes + this.#earlierHolder.bytes;
    for (const { blocks } of this.#caches.values()) bytes += blocks.bytes;
    return bytes;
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
    const holder = this.#holders.get(this.#lastHolder.get(last) ?? 0);
    return { holder, shouldSpread: branches % branchesPerSpread === 0 };
  }

  matchedBlocks(holder: Holder, { prefix }: Prompt): number {
    const cache = this.#caches.get(holder);
    return cache ? leadingIn(cache.blocks, prefix.hashes) : 0;
  }

  /**
   * The first block goes in last, so that a prompt is evicted from its end, as an engine does it. Returns what to call if the
   * replica does not run it after all, which works once.
   */
  record(holder: Holder, prompt: Prompt, limits: CacheLimits): () => void {
    const cache = this.#caches.get(holder) ?? this.#addCache(holder);
    const { hashes } = prompt.prefix;
    for (let i = hashes.length - 1; i >= 0; i--) {
      const hash = hashes[i] ?? 0;
      const before = cache.blocks.get(hash) ?? 0;
      const entry = entryOf(tokensIn(i + 1, prompt) - tokensIn(i, prompt), claimsOf(before) + 1);
      cache.tokens += tokensOf(entry) - tokensOf(before);
      cache.blocks.delete(hash);
      cache.blocks.set(hash, entry);
      const last = this.#lastHolder.get(hash);
      if (last === cache.id) continue;
      if (last !== undefined) this.#earlierHolder.set(hash, last);
      this.#lastHolder.set(hash, cache.id);
    }
    this.#trim(cache, limits);

    // A prompt that is larger than the cache has lost its end already.
    let claimed = leadingIn(cache.blocks, hashes);
    return () => {
      if (claimed > 0) this.#retract(cache, hashes.slice(0, claimed));
      claimed = 0;
    };
  }

  forget(isGone: (holder: Holder) => boolean): void {
    if ([...this.#caches.keys()].every(isGone))
      for (const map of [this.#caches, this.#holders, this.#lastHolder, this.#earlierHolder]) map.clear();
    for (const [holder, cache] of this.#caches) {
      if (!isGone(holder)) continue;
      for (const hash of cache.blocks.keys()) this.#evict(cache, hash);
      this.#caches.delete(holder);
      this.#holders.delete(cache.id);
    }
  }

  #addCache(holder: Holder): Cache {
    const cache = { id: ++this.#lastId, blocks: new IntMap(), tokens: 0 };
    this.#caches.set(holder, cache);
    this.#holders.set(cache.id, holder);
    return cache;
  }

  #trim(cache: Cache, limits: CacheLimits): void {
    if (cache.blocks.size <= limits.entries && cache.tokens <= limits.tokens) return;
    for (const hash of cache.blocks.keys()) {
      if (cache.blocks.size <= evictTo * limits.entries && cache.tokens <= evictTo * limits.tokens) break;
      this.#evict(cache, hash);
    }
  }

  /** Shared blocks stay. But if the prompt was evicted and then recorded anew, this takes the newer claim, which costs one miss. */
  #retract(cache: Cache, hashes: readonly number[]): void {
    // Once its eviction has begun, the claims on its other blocks may all be newer prompts'. Blocks that are its alone
    // age out like any other.
    if (!cache.blocks.has(hashes.at(-1) ?? 0)) return;
    for (const hash of hashes) {
      const entry = cache.blocks.get(hash) ?? 0;
      const claims = claimsOf(entry);
      if (claims <= 1) this.#evict(cache, hash);
      else if (claims < maxClaims) cache.blocks.set(hash, entryOf(tokensOf(entry), claims - 1));
    }
  }

  #evict(cache: Cache, hash: number): void {
    cache.tokens -= tokensOf(cache.blocks.get(hash) ?? 0);
    cache.blocks.delete(hash);
    const earlier = this.#earlierHolder.get(hash);
    if (this.#lastHolder.get(hash) === cache.id) {
      if (earlier === undefined) this.#lastHolder.delete(hash);
      else this.#lastHolder.set(hash, earlier);
    } else if (earlier !== cache.id) {
      return;
    }
    this.#earlierHolder.delete(hash);
  }
}

/** How many of the hashes, from the first, are known. A known block implies those before it, so bisection finds it. */
function leadingIn(known: IntMap | SplitIntMap, hashes: readonly number[]): number {
  let [low, high] = [0, hashes.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (known.has(hashes[middle] ?? 0)) low = middle + 1;
    else high = middle;
  }
  return low;
}
