import { IntMap } from './int-map.js';

const partCount = 32;

/** For millions of hashes, in no order. A map is rebuilt in one step, and a part takes less time and room for that. */
export class SplitIntMap {
  readonly #parts = Array<IntMap | undefined>(partCount).fill(undefined);

  get bytes(): number {
    return this.#parts.reduce((bytes, part) => bytes + (part?.bytes ?? 0), 0);
  }

  has(key: number): boolean {
    return this.get(key) !== undefined;
  }

  get(key: number): number | undefined {
    return this.#parts[partOf(key)]?.get(key);
  }

  set(key: number, value: number): void {
    (this.#parts[partOf(key)] ??= new IntMap()).set(key, value);
  }

  delete(key: number): void {
    this.#parts[partOf(key)]?.delete(key);
  }

  clear(): void {
    this.#parts.fill(undefined);
  }
}

function partOf(key: number): number {
  return key & (partCount - 1);
}
