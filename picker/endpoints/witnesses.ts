interface Success {
  readonly client: string | undefined;
  atMs: number;
}

/** Also the longest for which a broken replica can fail its only remaining client with the breaker closed. */
const vouchesForMs = 30_000;

/**
 * Engines answer 500 to many requests that are only odd, and an open breaker sends everyone to the fallback. So one client's
 * server errors are taken for that client's own, as long as another has lately been served and no other has had one.
 */
export class Witnesses {
  #latest: Success | undefined;
  /** The last of any other client than the latest's. */
  #former: Success | undefined;
  /** Since the last success. Two are enough to know. */
  readonly #erring = new Set<string | undefined>();

  served(client: string | undefined, nowMs: number): void {
    if (this.#erring.size > 0) this.#erring.clear();
    if (this.#latest && this.#latest.client === client) this.#latest.atMs = nowMs;
    else [this.#former, this.#latest] = [this.#latest, { client, atMs: nowMs }];
  }

  /** Notes a server error, and says whether it is the replica's. */
  blameReplica(client: string | undefined, nowMs: number): boolean {
    if (this.#erring.size < 2) this.#erring.add(client);
    const other = this.#latest?.client === client ? this.#former : this.#latest;
    return this.#erring.size > 1 || !other || nowMs - other.atMs >= vouchesForMs;
  }
}
