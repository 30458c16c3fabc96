import { mix } from '../../../common/random.js';

/** An entry is three integers, at these offsets. */
const field = { key: 0, value: 1, next: 2 };
const entryLength = 3;

/** In place of an entry's offset. */
const [none, deleted] = [-1, -2];

const growth = 1.5;

/**
 * A `Map` of signed 32-bit integers, in the order in which they were added. V8's own takes twice the bytes for an entry,
 * doubles as it grows, and is read through in every full collection.
 */
export class IntMap {
  /** A deleted entry leaves a hole, until the next rebuild. */
  #entries = new Int32Array(0);
  #end = 0;
  /** Each holds the first entry of a chain. */
  #buckets = Int32Array.of(none);
  #size = 0;
  /** Clients can choose their prompts' hashes, and must not be able to fill one bucket. No answer depends on it. */
  readonly #salt: number;
  /** It varies, so that maps which fill at the same pace are not rebuilt all at once. */
  readonly #leastCapacity: number;

  constructor(random: () => number = Math.random) {
    this.#salt = (random() * 2 ** 32) | 0;
    this.#leastCapacity = Math.floor(32 * growth ** random());
  }

  get size(): number {
    return this.#size;
  }

  get bytes(): number {
    return this.#entries.byteLength + this.#buckets.byteLength;
  }

  has(key: number): boolean {
    return this.#find(key) !== none;
  }

  get(key: number): number | undefined {
    const at = this.#find(key);
    return at === none ? undefined : this.#entries[at + field.value];
  }

  /** A key that is there already keeps its place in the order. */
  set(key: number, value: number): void {
    const at = this.#find(key);
    if (at !== none) {
      this.#entries[at + field.value] = value;
      return;
    }
    if (this.#end === this.#entries.length) this.#rebuild();
    this.#append(key, value);
    this.#size++;
  }

  delete(key: number): void {
    const bucket = this.#bucketOf(key);
    const at = this.#find(key, bucket);
    if (at === none) return;
    this.#unlink(at, bucket);
    this.#size--;
    if (this.#entries.length > 2 * this.#capacityWanted * entryLength) this.#rebuild();
  }

  /** Oldest first. Meanwhile the map may only lose the keys that it has given. */
  *keys(): Generator<number> {
    const [entries, end] = [this.#entries, this.#end];
    for (let at = 0; at < end; at += entryLength)
      if (entries[at + field.next] !== deleted) yield entries[at + field.key] ?? 0;
  }

  get #capacityWanted(): number {
    return Math.max(this.#leastCapacity, Math.ceil(growth * this.#size));
  }

  #bucketOf(key: number): number {
    return (mix(key ^ this.#salt) >>> 1) % this.#buckets.length;
  }

  #after(at: number): number {
    return this.#entries[at + field.next] ?? none;
  }

  #find(key: number, bucket = this.#bucketOf(key)): number {
    let at = this.#buckets[bucket] ?? none;
    while (at !== none && this.#entries[at + field.key] !== (key | 0)) at = this.#after(at);
    return at;
  }

  #append(key: number, value: number): void {
    const [at, bucket] = [this.#end, this.#bucketOf(key)];
    this.#entries[at + field.key] = key;
    this.#entries[at + field.value] = value;
    this.#entries[at + field.next] = this.#buckets[bucket] ?? none;
    this.#buckets[bucket] = at;
    this.#end += entryLength;
  }

  #unlink(at: number, bucket: number): void {
    let before = this.#buckets[bucket] ?? none;
    if (before === at) {
      this.#buckets[bucket] = this.#after(at);
    } else {
      while (this.#after(before) !== at) before = this.#after(before);
      this.#entries[before + field.next] = this.#after(at);
    }
    this.#entries[at + field.next] = deleted;
  }

  #rebuild(): void {
    const [old, end, capacity] = [this.#entries, this.#end, this.#capacityWanted];
    this.#entries = new Int32Array(capacity * entryLength);
    this.#buckets = new Int32Array(capacity >> 1).fill(none);
    this.#end = 0;
    for (let at = 0; at < end; at += entryLength)
      if (old[at + field.next] !== deleted) this.#append(old[at + field.key] ?? 0, old[at + field.value] ?? 0);
  }
}
