import type { Sequence } from './sequence.js';

/** Sequences without a slot, by priority and then arrival. A preempted one therefore regains its old place. */
export class WaitingQueue {
  /** Sorted with the next to run at the end. */
  private readonly sequences: Sequence[] = [];

  get size(): number {
    return this.sequences.length;
  }

  get next(): Sequence | undefined {
    return this.sequences.at(-1);
  }

  add(sequence: Sequence): void {
    this.sequences.splice(this.placeOf(sequence), 0, sequence);
  }

  delete(sequence: Sequence): void {
    const place = this.placeOf(sequence);
    if (this.sequences[place] === sequence) this.sequences.splice(place, 1);
  }

  private placeOf(sequence: Sequence): number {
    let low = 0;
    let high = this.sequences.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      const other = this.sequences[middle];
      if (other && sequence.goesBefore(other)) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
