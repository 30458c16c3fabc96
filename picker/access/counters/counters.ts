// What counting in memory and counting in Redis have in common.

export const windowSeconds = 60;

/** The limits of one scope. */
export interface Meter {
  readonly scopeId: string;
  readonly rpm?: number;
  readonly tpm?: number;
  readonly concurrency?: number;
  readonly budget?: {
    readonly period: string;
    /** With the period, it names the counter. */
    readonly history: bigint;
    readonly endsInMs: number;
    readonly limitMicros: bigint;
    /** What the usage records show. The counter is raised to it first, and that is how every kind of loss is repaired. */
    readonly floorMicros: bigint;
    /** The part of that which control has stored, and so every picker knows. */
    readonly storedMicros?: bigint;
  };
}

export interface HoldId {
  readonly requestId: string;
  /** All of a claim's scopes are under this one. */
  readonly orgId: string;
}

export interface Claim extends HoldId {
  readonly meters: readonly Meter[];
  readonly tokens: number;
  /** In order of preference: the first that every budget can pay is taken. With none, the counters are only read. */
  readonly costsMicros: readonly bigint[];
  /** The most that the usage records, and so a budget's floor, can show of this request while it runs. */
  readonly promptMicros?: bigint;
}

/** A scope's counters before the claim. */
export interface Reading {
  readonly requests: number;
  readonly tokens: number;
  readonly running: number;
  /** Spent and reserved. */
  readonly usedMicros: bigint;
  /** Until the window has room for the claim. */
  readonly waitSeconds: number;
}

export interface Verdict {
  /** Which of the costs was reserved. If none was, no counter has moved. */
  readonly granted: number | undefined;
  /** As they were enforced, and a reading for each. */
  readonly meters: readonly Meter[];
  readonly readings: readonly Reading[];
}

export interface Used {
  readonly tokens: number;
  readonly costMicros: bigint;
  /** Envoy's entry has not come to this picker. Another may have it. */
  readonly isGuess?: boolean;
  /** The request was refused, so a claim that Redis granted too late does not count as one. */
  readonly isVoid?: boolean;
}

/** Every call but `reserve` may be repeated, or name a hold that is gone, and then does nothing. */
export interface Counters {
  /** Reserves on all of the claim's meters, or on none. Undefined means that the counters cannot be reached. */
  reserve(claim: Claim): Promise<Verdict | undefined>;
  /** The request no longer runs. Its tokens and cost stay reserved. */
  release(hold: HoldId): void;
  /** Replaces what was reserved with what was used, in the window and the period that reserved it. */
  settle(hold: HoldId, used: Used): void;
}

export type Rate = 'rpm' | 'tpm' | 'concurrency';

export function rateInTheWay({ rpm, tpm, concurrency }: Meter, reading: Reading, tokens: number): Rate | undefined {
  if (rpm !== undefined && reading.requests >= rpm) return 'rpm';
  if (tpm !== undefined && reading.tokens + tokens > tpm) return 'tpm';
  return concurrency !== undefined && reading.running >= concurrency ? 'concurrency' : undefined;
}

/** What costs nothing is exempt, even from a budget that is overdrawn. */
export function canPay({ budget }: Meter, { usedMicros }: Reading, costMicros: bigint): boolean {
  return !budget || costMicros === 0n || usedMicros + costMicros <= budget.limitMicros;
}

/** Each meter with its reading. */
export function gauged({ meters, readings }: Verdict): { meter: Meter; reading: Reading }[] {
  return meters.flatMap((meter, i) => (readings[i] ? { meter, reading: readings[i] } : []));
}
