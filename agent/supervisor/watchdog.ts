import type { Clock } from '../../common/clock.js';
import type { EngineProbe, Sample } from './engine-probe.js';

/**
 * Tells an engine that is stuck from one that is idle. After a third of the limit without a token, it asks for one itself:
 * clients give up before the limit, and then the engine would only look idle.
 */
export class Watchdog {
  #lastSign: Sample['sign'] | undefined;
  #aliveAtMs: number;
  #askedAtMs: number | undefined;
  #isAsking = false;

  constructor(
    private readonly probe: Pick<EngineProbe, 'tryWork'>,
    private readonly limitMs: number,
    private readonly clock: Clock,
  ) {
    this.#aliveAtMs = clock.nowMs();
  }

  /** An engine without metrics may be busy with anything, so there its word that it is well must do. */
  isStalled({ sign }: Sample): boolean {
    const nowMs = this.clock.nowMs();
    if (sign === true || (sign !== false && sign !== this.#lastSign)) this.#sawLife();
    if (typeof sign === 'number') this.#lastSign = sign;
    if (nowMs - this.#aliveAtMs < this.limitMs / 3) return false;

    // The rest of the limit counts from here, so that an agent which was itself held up blames no engine.
    this.#askedAtMs ??= nowMs;
    if (!this.#isAsking) void this.#ask();
    return nowMs - this.#askedAtMs >= (2 * this.limitMs) / 3;
  }

  async #ask(): Promise<void> {
    this.#isAsking = true;
    if (await this.probe.tryWork(this.limitMs)) this.#sawLife();
    this.#isAsking = false;
  }

  #sawLife(): void {
    this.#aliveAtMs = this.clock.nowMs();
    this.#askedAtMs = undefined;
  }
}
