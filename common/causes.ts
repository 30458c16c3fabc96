const maxKinds = 10;

/** What has been logged in one outage. The first cause may pass and leave a lasting one, such as a bad certificate. */
export class Causes {
  readonly #kinds = new Set<string>();

  /** Says whether it is worth a line. Causes that differ only in their numbers are of one kind. */
  add(cause: string): boolean {
    const kind = cause.replace(/\b[\da-f]{8,}\b|\d+/gi, '');
    if (this.#kinds.has(kind) || this.#kinds.size >= maxKinds) return false;
    this.#kinds.add(kind);
    return true;
  }

  clear(): void {
    this.#kinds.clear();
  }
}
