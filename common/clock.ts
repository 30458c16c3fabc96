export type CancelTimer = () => void;

/** Time as an argument, so that the same code runs in production and on virtual time. */
export interface Clock {
  /** Milliseconds since an arbitrary start. It never goes back. */
  nowMs(): number;
  after(delayMs: number, callback: () => void): CancelTimer;
}

export const systemClock: Clock = {
  nowMs: () => performance.now(),
  after(delayMs, callback) {
    const timer = setTimeout(callback, delayMs);
    return () => clearTimeout(timer);
  },
};
