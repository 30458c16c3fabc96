import type { Target } from '../load/client.js';

export const model = 'm';

/** A contender has one core, so a second worker would only add switching. */
export const envoyWorkers = 1;

/** One way for requests to reach the engines. */
export interface Contender {
  readonly name: string;
  start(given: { readonly engineUrls: readonly string[]; readonly envoy: string }): Promise<RunningContender>;
}

export interface RunningContender {
  readonly target: Target;
  /** Every process whose CPU counts against it, by role. */
  readonly pids: Readonly<Record<string, number>>;
  stop(): Promise<void>;
}
