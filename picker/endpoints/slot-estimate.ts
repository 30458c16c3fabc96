const firstGuess = 64;

/** A long prefill also makes a queue, with slots to spare. Only at the limit is the batch the same each time, and never larger. */
const samplesToBelieve = 3;

/**
 * Bands that give way never let the engine show a higher limit, so a figure is doubted after a time. That puts a few requests in
 * the engine's queue, so it is rare for a large figure, which long prefills seldom explain, and for one that has held before.
 */
const trustMs = { first: (slots: number): number => 10_000 + 1000 * slots ** 2, growth: 8, longest: 3_600_000 };

/**
 * How many requests an engine runs at once, where the config does not say. Only an engine with a queue shows its limit.
 * Until one does, a guess keeps a flood out of the engine, and grows whenever the engine fills it without a queue.
 */
export class SlotEstimate {
  /** Without metrics nothing can be learnt, and a wrong limit would waste the engine for good. */
  slots = Infinity;
  #isGuess = true;
  #queued = { running: 0, samples: 0 };
  #measured = { slots: 0, trustedMs: 0, untilMs: 0 };

  /** Whether this many requests are near the guess, or at a limit that has been glimpsed. */
  wouldLearnAt(requests: number): boolean {
    const isAtGlimpse = this.#queued.samples > 0 && requests >= this.#queued.running;
    return this.#isGuess && (isAtGlimpse || requests >= 0.75 * this.slots);
  }

  observe(running: number, waiting: number, nowMs: number): void {
    if (this.slots === Infinity) this.#guess(firstGuess);
    if (running > this.slots) this.#guess(2 * running);
    const isQueued = waiting > 0 && running > 0;
    if (running > this.#queued.running || (isQueued && running < this.#queued.running))
      this.#queued = { running, samples: 0 };
    if (isQueued) this.#queued.samples++;

    if (!this.#isGuess && nowMs < this.#measured.untilMs) return;
    if (isQueued && this.#queued.samples >= samplesToBelieve) this.#believe(running, nowMs);
    else if (waiting === 0 && running >= 0.75 * this.slots) this.#guess(Math.max(2 * running, this.slots));
  }

  #guess(slots: number): void {
    this.slots = slots;
    this.#isGuess = true;
  }

  #believe(slots: number, nowMs: number): void {
    const { first, growth, longest } = trustMs;
    const hasHeld = slots === this.#measured.slots;
    const trustedMs = Math.min(hasHeld ? growth * this.#measured.trustedMs : first(slots), longest);
    this.#measured = { slots, trustedMs, untilMs: nowMs + trustedMs };
    this.slots = slots;
    this.#isGuess = false;
  }
}
