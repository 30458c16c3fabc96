import { type Clock, systemClock } from '../../common/clock.js';

/** Real time for the engine. A step that is already due runs at the event loop's next turn, not a millisecond later. */
export const stepClock: Clock = {
  nowMs: () => systemClock.nowMs(),
  after(delayMs, callback) {
    if (delayMs > 0) return systemClock.after(Math.ceil(delayMs), callback);
    const immediate = setImmediate(callback);
    return () => clearImmediate(immediate);
  },
};
