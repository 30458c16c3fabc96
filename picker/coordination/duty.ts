import { msUntilTurn, tickMs } from '../../common/chores.js';
import type { CancelTimer, Clock } from '../../common/clock.js';
import type { Logger } from '../../common/logging.js';
import type { Team } from './team.js';

interface Parts {
  readonly team: Team;
  readonly isInStep: () => boolean;
  readonly setServing: (isServing: boolean) => void;
  /** Makes the Envoys ask another picker which engines there are. */
  readonly dismissEnvoys: () => void;
  readonly clock: Clock;
  readonly log: Logger;
}

/** Pickers follow a new leader within seconds of each other. */
const maxBehindMs = 10_000;

/**
 * Keeps a picker at work, unless it has lost control and at least half of all pickers have not. Its keys and replicas would
 * go stale, and the Envoys that ask it for the engines would depend on its lines to its peers. When more have lost control, the rest could not bear the load.
 */
export class Duty {
  #isAtWork = false;
  #othersAheadSinceMs: number | undefined;
  #cancelCheck: CancelTimer | undefined;

  constructor(private readonly parts: Parts) {}

  start(): void {
    const { clock } = this.parts;
    this.#review();
    this.#cancelCheck = clock.after(msUntilTurn(tickMs, clock.nowMs()), () => this.start());
  }

  stop(): void {
    this.#cancelCheck?.();
  }

  #review(): void {
    const { team, isInStep, setServing, dismissEnvoys, clock, log } = this.parts;
    team.setInStep(isInStep());
    const isBehind = !isInStep() && team.shareInStep >= 0.5;
    this.#othersAheadSinceMs = isBehind ? (this.#othersAheadSinceMs ?? clock.nowMs()) : undefined;
    const behindMs = clock.nowMs() - (this.#othersAheadSinceMs ?? Infinity);
    const shouldWork = this.#isAtWork ? behindMs < maxBehindMs : !isBehind;

    if (shouldWork !== this.#isAtWork) {
      this.#isAtWork = shouldWork;
      setServing(shouldWork);
      if (shouldWork) team.join();
      else team.leave();
      if (!shouldWork) log.error('standing aside until control is reached again, since other pickers reach it');
    }
    // Each time, since an Envoy comes back until it has checked this picker's health.
    if (!shouldWork) dismissEnvoys();
  }
}
