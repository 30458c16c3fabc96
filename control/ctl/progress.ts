import { setTimeout as sleep } from 'node:timers/promises';
import { Option } from 'commander';
import { flagOf } from '../../common/cli.js';
import { type Duration, duration } from '../../common/config/values.js';
import { UserError } from '../../common/errors.js';
import { ControlIsAway } from './client.js';

export interface WaitFlags {
  readonly wait?: boolean;
  readonly timeout: Duration;
}

export interface Step<Result> {
  readonly result: Result;
  readonly isDone: boolean;
  /** Shown whenever it changes. */
  readonly lines: readonly string[];
  /** Why waiting seems pointless. */
  readonly obstacle?: string;
}

const pollMs = 250;

/** An obstacle may be only the moment between two steps. */
const obstacleMs = 2000;

export function timeoutOption(): Option {
  return new Option('--timeout <duration>', 'stop waiting after this; the work goes on')
    .argParser(flagOf(duration('0s', '30d')))
    .default({ ms: 7_200_000 }, '2h');
}

/** Waits for something that control does, with its progress on stderr. A restart of control is waited out. */
export async function follow<Result>(look: () => Promise<Step<Result>>, { timeout }: WaitFlags): Promise<Result> {
  const startMs = performance.now();
  let [shown, clearAtMs]: [readonly string[], number] = [[], startMs];
  while (performance.now() - startMs <= Math.max(timeout.ms, pollMs)) {
    const step = await look().catch((error: unknown) => {
      if (!(error instanceof ControlIsAway)) throw error;
      return { isDone: false, lines: [error.message], obstacle: undefined } as const;
    });
    if (step.isDone) return step.result;
    const seconds = Math.round((performance.now() - startMs) / 1000);
    for (const line of step.lines)
      if (!shown.includes(line)) process.stderr.write(`${String(seconds).padStart(4)}s  ${line}\n`);
    shown = step.lines;
    if (step.obstacle === undefined) clearAtMs = performance.now();
    else if (performance.now() - clearAtMs >= obstacleMs) throw new UserError(step.obstacle);
    await sleep(pollMs);
  }
  throw new UserError(`not done after ${timeout.ms / 1000} s; control goes on with it`);
}
