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
    return this.insertAfter(this.#last, item);
  }

  /** After no link, it comes first. */
  protected insertAfter(previous: Link<Item> | undefined, item: Item): Link<Item> {
    const next = previous ? previous.next : this.#first;
    const link: Link<Item> = { item, previous, next };
    if (previous) previous.next = link;
    else this.#first = link;
    if (next) next.previous = link;
    else this.#last = link;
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
