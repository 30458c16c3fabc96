import type { Changes } from '../step.js';

/** A body that arrives in chunks and is wanted whole, and the changes to its headers, which wait for it. */
export class HeldBody {
  bytes = 0;
  readonly #chunks: Buffer[] = [];

  /** What comes after `keptBytes` is only counted. */
  constructor(
    readonly changes: Changes,
    private readonly keptBytes: number,
  ) {}

  add(chunk: Buffer): void {
    if (this.bytes < this.keptBytes) this.#chunks.push(chunk);
    this.bytes += chunk.length;
  }

  /** It is held no longer. */
  take(): Buffer {
    const chunks = this.#chunks.splice(0);
    return chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks);
  }
}
