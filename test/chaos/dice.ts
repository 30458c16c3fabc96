import { createHash } from 'node:crypto';
import { type Random, seededRandom } from '../../common/random.js';

/** Choices that depend only on the seed and on what they are for, so that a fault run alone makes the same ones. */
export class Dice {
  readonly #random: Random;

  constructor(private readonly purpose: string) {
    this.#random = seededRandom(createHash('sha256').update(purpose).digest().readInt32LE());
  }

  for(purpose: string | number): Dice {
    return new Dice(`${this.purpose}/${purpose}`);
  }

  between(least: number, most: number): number {
    return least + Math.floor(this.#random() * (most - least + 1));
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.between(0, items.length - 1)];
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const left = [...items];
    return items.map(() => left.splice(this.between(0, left.length - 1), 1)[0]);
  }
}
