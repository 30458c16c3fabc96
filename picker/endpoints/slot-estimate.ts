const firstGuess = 64;
const memoryMs = 60_000;

/**
 * How many requests an engine runs at once, where the config does not say. Only an engine with a queue shows its limit.
 * Until one does, a guess keeps a flood out of the engine, and doubles whenever the engine fills it without a queue.
 */
export class SlotEstimate {
  /** Without metrics nothing can be learnt, and a wrong limit would waste the engine for good. */
  slots = Infinity;
  #measuredAtMs: number | undefined;

  get isGuess(): boolean {
    return this.#measuredAtMs === undefined;
  }

  observe(running: number, waiting: number, nowMs: number): void {
    if (waiting > 0 && running > 0) {
      // A long prefill also makes a queue, with slots to spare, so a lower figure counts only once the higher is old.
      const stands = running < this.slots && nowMs - (this.#measuredAtMs ?? -Infinity) < memoryMs;
      if (stands) return;
      this.slots = running;
      this.#measuredAtMs = nowMs;
    } else if (this.slots === Infinity || running > this.slots || (this.isGuess && running >= 0.75 * this.slots)) {
      this.slots = Math.max(2 * running, this.slots === Infinity ? firstGuess : this.slots);
      this.#measuredAtMs = undefined;
    }
  }
}
