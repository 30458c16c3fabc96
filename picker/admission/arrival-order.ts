import { type Link, LinkedList } from './linked-list.js';

export interface Arrived {
  readonly arrivedAtMs: number;
}

/**
 * Requests, oldest first. In a hand-over each picker sends its own in a run, and those belong among the others'. So the search
 * for a latecomer's place starts from the last one's, and a whole run takes one pass.
 */
export class ArrivalOrder<Item extends Arrived> extends LinkedList<Item> {
  #latecomer: Link<Item> | undefined;

  /** Returns the way to take it out, which must be called once. */
  add(item: Item): () => void {
    const isLate = item.arrivedAtMs < (this.last?.arrivedAtMs ?? -Infinity);
    const link = isLate ? this.insertAfter(this.#placeOf(item), item) : this.push(item);
    if (isLate) this.#latecomer = link;
    return () => {
      if (this.#latecomer === link) this.#latecomer = link.previous;
      this.remove(link);
    };
  }

  /** The last that arrived no later. */
  #placeOf({ arrivedAtMs }: Item): Link<Item> | undefined {
    let place = this.#latecomer ?? this.firstLink;
    while (place?.next && place.next.item.arrivedAtMs <= arrivedAtMs) place = place.next;
    while (place && place.item.arrivedAtMs > arrivedAtMs) place = place.previous;
    return place;
  }
}
