import type { Endpoint } from '../endpoints/endpoint.js';
import type { Prompt } from '../scheduling/ticket.js';

export interface Entry extends Prompt {
  readonly model: string;
  readonly replica: string;
}

/** With prompts of 400 KB, this many take about 15 MB. */
const capacity = 8192;

/** Where this picker's latest prompts were served. From all the pickers' journals, a new coordinator fills its prefix index. */
export class Journal {
  readonly #ring: Entry[] = [];
  #next = 0;

  add({ id, model }: Endpoint, { prefix, promptTokens }: Prompt): void {
    if (prefix.hashes.length === 0) return;
    this.#ring[this.#next] = { model, replica: id, prefix, promptTokens };
    this.#next = (this.#next + 1) % capacity;
  }

  get oldestFirst(): Entry[] {
    return [...this.#ring.slice(this.#next), ...this.#ring.slice(0, this.#next)];
  }
}
