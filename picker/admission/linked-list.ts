export interface Link<Item> {
  readonly item: Item;
  previous: Link<Item> | undefined;
  next: Link<Item> | undefined;
}

/** A queue that can be read from both ends and left from anywhere, each in constant time. */
export class LinkedList<Item> {
  size = 0;
  #first: Link<Item> | undefined;
  #last: Link<Item> | undefined;

  get first(): Item | undefined {
    return this.#first?.item;
  }

  get firstLink(): Link<Item> | undefined {
    return this.#first;
  }

  get last(): Item | undefined {
    return this.#last?.item;
  }

  push(item: Item): Link<Item> {
    const link: Link<Item> = { item, previous: this.#last, next: undefined };
    if (this.#last) this.#last.next = link;
    else this.#first = link;
    this.#last = link;
    this.size++;
    return link;
  }

  /** The link must be in this list. */
  remove({ previous, next }: Link<Item>): void {
    if (previous) previous.next = next;
    else this.#first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
    this.size--;
  }
}
