import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from '../../harness/command.js';
import { Client, type Target } from '../load/client.js';
import type { Teardown } from '../machine/teardown.js';

export const model = 'm';
export const otherModel = 'other';

/** A contender has one core, so a second worker would only add switching. */
export const envoyWorkers = 1;

const startLimitMs = 300_000;

interface Given {
  readonly engineUrls: readonly string[];
  /** Of each engine. */
  readonly slots: number;
  /** For another tenant and another model, if the contender has those. */
  readonly otherEngineUrl?: string;
  readonly envoy: string;
  /** For what must end with the benchmark even if it never comes to serve. */
  readonly teardown: Teardown;
  readonly signal: AbortSignal;
}

/** One way for requests to reach the engines. */
export interface Contender {
  readonly name: string;
  /** Of the traffic's rate, for one that would be swamped by all of it. */
  readonly rateShare?: number;
  start(given: Given): Promise<RunningContender>;
}

export interface RunningContender {
  readonly target: Target;
  readonly otherTarget?: Target;
  /** Every process whose CPU counts against it, by role. Each stands for its descendants too. */
  readonly pids: Readonly<Record<string, number>>;
  stop(): Promise<void>;
}

export function envoyFlags(bootstrap: string): string[] {
  return ['--config-yaml', bootstrap, '--concurrency', `${envoyWorkers}`, '--disable-hot-restart', '-l', 'warn'];
}

/** Returns it once a chat has come back whole. If one of its commands ends first, or time runs out, it is stopped. */
export async function untilServing(commands: readonly Command[], running: RunningContender): Promise<RunningContender> {
  const client = new Client(running.target);
  const deadline = AbortSignal.timeout(startLimitMs);
  deadline.addEventListener('abort', () => client.close());
  const serves = async (): Promise<boolean> => {
    await sleep(200);
    const outcome = await client.send({ promptBytes: 100, tokens: 2, isStreamed: false });
    if (outcome.kind === 'whole' || !deadline.aborted) return outcome.kind === 'whole';
    throw new Error(`it did not start: ${outcome.problem}\n${commands.map(({ stderr }) => stderr).join('')}`);
  };
  try {
    await Promise.all(commands.map((command) => command.until(serves)));
    return running;
  } catch (error) {
    await running.stop();
    throw error;
  } finally {
    client.close();
  }
}
