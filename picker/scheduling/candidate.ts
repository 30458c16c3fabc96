/** What scheduling may know of a replica at one instant. `undefined` means unknown: neither idle nor full. */
export interface Candidate {
  readonly id: string;
  readonly health: Health;
  readonly priority: number;
  /** How many requests it runs at once. */
  readonly capacity: number | undefined;
  /** This picker's leases on it. */
  readonly inflight: number;
  readonly running: number | undefined;
  readonly waiting: number | undefined;
  /** From 0 to 1. */
  readonly kvUsage: number | undefined;
  readonly completionsPerSecond: number | undefined;
}

/**
 * A suspect replica has failed requests lately, and serves only when nothing healthy can. One bad client can make every
 * replica fail a few, and that must not take the model down. A replica that is down is known not to serve.
 */
export type Health = 'healthy' | 'suspect' | 'down';
