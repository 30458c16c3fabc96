import { setTimeout as sleep } from 'node:timers/promises';
import type { RunningContender } from './contenders/contender.js';
import { Client } from './load/client.js';
import { arrivalTimesMs, sendOnSchedule, withLeadIn } from './load/open-loop.js';
import { warmUp } from './load/warm-up.js';
import { countCpu, descendantsOf } from './machine/cpu-time.js';
import type { Traffic } from './scenarios.js';
import { quantile, sum } from './statistics.js';

export interface Trial {
  readonly contender: RunningContender;
  readonly traffic: Traffic;
  readonly seed: number;
  /** The window's length. */
  readonly seconds: number;
  readonly longestReplyMs: number;
  readonly warmUpRequests: number;
  /** The load generator and the engines. */
  readonly loadPids: Readonly<Record<string, number>>;
}

export interface Figures {
  /** Those of the window, and with those before it. */
  readonly requests: number;
  readonly sent: number;
  /** What was wrong with each incomplete reply. */
  readonly problems: readonly string[];
  readonly windowMs: number;
  readonly firstByteMs: { readonly p50: number; readonly p99: number };
  /** Between the pieces of a reply, within the window. */
  readonly gapP99Ms: number;
  /** Over the whole window, by role. */
  readonly cpuMs: Readonly<Record<string, number>>;
  readonly loadCpuMs: number;
  readonly latenessP99Ms: number;
}

/** After a reply's end, for work that is done in batches, such as storing its usage. */
const settleMs = 1200;
const patienceMs = 120_000;

/** Puts one kind of traffic through one contender, on connections of its own. */
export async function measure(trial: Trial, signal: AbortSignal): Promise<Figures> {
  signal.throwIfAborted();
  const client = new Client(trial.contender.target);
  const close = (): void => client.close();
  const deadline = setTimeout(close, trial.seconds * 1000 + 2 * trial.longestReplyMs + patienceMs);
  signal.addEventListener('abort', close);
  try {
    await warmUp(client, trial.traffic, trial.warmUpRequests);
    return await measureWindow(client, trial, signal);
  } finally {
    signal.removeEventListener('abort', close);
    clearTimeout(deadline);
    close();
  }
}

/**
 * The schedule is a loop, and its end is played first. So the window opens on a contender that is as busy as it will be at the
 * close, and holds exactly the work of one turn.
 */
async function measureWindow(client: Client, trial: Trial, signal: AbortSignal): Promise<Figures> {
  const { contender, traffic, seed, seconds, longestReplyMs, loadPids } = trial;
  const [turn, turnMs] = [arrivalTimesMs(traffic.perSecond, seconds, seed), 1000 * seconds];
  const leadMs = longestReplyMs + Math.min(settleMs, turnMs);
  const inWindow = async (): Promise<Pick<Figures, 'windowMs' | 'cpuMs' | 'loadCpuMs'>> => {
    await sleep(leadMs, undefined, { signal });
    const [startMs, contenderCpu, loadCpu] = [
      performance.now(),
      countCpu(contender.pids, descendantsOf),
      countCpu(loadPids),
    ];
    await sleep(startMs + turnMs - performance.now(), undefined, { signal });
    return { windowMs: performance.now() - startMs, cpuMs: contenderCpu(), loadCpuMs: sum(Object.values(loadCpu())) };
  };
  const schedule = withLeadIn(turn, turnMs, leadMs);
  const [{ outcomes, latenessMs }, costs] = await Promise.all([
    sendOnSchedule(schedule, () => client.send(traffic), signal),
    inWindow(),
  ]);

  const whole = outcomes.slice(outcomes.length - turn.length).filter((outcome) => outcome.kind === 'whole');
  const firstBytesMs = whole.map(({ firstByteMs }) => firstByteMs);
  const gapsMs = outcomes.flatMap((one, i) => {
    if (one.kind !== 'whole') return [];
    let atMs = schedule[i] + one.firstByteMs - leadMs;
    return one.gapsMs.filter((gapMs) => (atMs += gapMs) >= 0 && atMs < turnMs);
  });
  return {
    ...costs,
    requests: turn.length,
    sent: outcomes.length,
    problems: outcomes.flatMap((outcome) => (outcome.kind === 'incomplete' ? outcome.problem : [])),
    firstByteMs: { p50: quantile(firstBytesMs, 0.5), p99: quantile(firstBytesMs, 0.99) },
    gapP99Ms: quantile(gapsMs, 0.99),
    latenessP99Ms: quantile(latenessMs, 0.99),
  };
}
