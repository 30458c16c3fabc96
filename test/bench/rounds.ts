import { Sim } from '../harness/sim.js';
import { model, type RunningContender } from './contenders/contender.js';
import { type Cores, pinContender } from './machine/cores.js';
import { Teardown } from './machine/teardown.js';
import { type Figures, measure } from './measure.js';
import type { Scenario, Traffic } from './scenarios.js';

export interface Effort {
  readonly rounds: number;
  readonly seconds: number;
  readonly warmUpRequests: number;
}

interface Setting {
  readonly envoy: string;
  readonly cores: Cores;
  readonly effort: Effort;
  readonly signal: AbortSignal;
  say(message: string): void;
}

/** One contender under one kind of traffic. */
export interface Series {
  readonly contender: string;
  readonly traffic: Traffic;
  readonly rounds: Figures[];
}

export interface Result {
  readonly scenario: Scenario;
  readonly series: readonly Series[];
}

interface Rig {
  readonly contenders: readonly { readonly name: string; readonly running: RunningContender }[];
  readonly loadPids: Readonly<Record<string, number>>;
}

export const engineCount = 2;

/** Starts the scenario's engines and contenders, measures them in turn, and stops them whatever happens. */
export async function runScenario(scenario: Scenario, setting: Setting): Promise<Result> {
  const teardown = new Teardown();
  try {
    setting.say(`${scenario.name}: starting`);
    const rig = await startRig(scenario, setting, teardown);
    return { scenario, series: await runRounds(scenario, setting, rig) };
  } finally {
    await teardown.run();
    // Ctrl-C reaches the children too, and may reach them first. Whatever failed then is only its echo.
    setting.signal.throwIfAborted();
  }
}

async function startRig(scenario: Scenario, { envoy, cores, signal }: Setting, teardown: Teardown): Promise<Rig> {
  const engineUrls: string[] = [];
  const loadPids: Record<string, number> = { generator: process.pid };
  // Engines that never queue, prefill or slow down hide as little as they can of a contender's delay.
  const flags = { model, slots: 256, 'token-ms': scenario.tokenMs, 'batch-slowdown': 0, 'prefill-tokens-per-sec': 0 };
  for (let index = 1; index <= engineCount; index++) {
    const engine = await Sim.start(flags);
    teardown.add([engine.command.pid], () => engine.stop());
    engineUrls.push(engine.url);
    loadPids[`engine ${index}`] = engine.command.pid;
  }

  const contenders = [];
  for (const contender of scenario.contenders) {
    signal.throwIfAborted();
    const running = await contender.start({ engineUrls, envoy });
    const pids = Object.values(running.pids);
    teardown.add(pids, () => running.stop());
    await pinContender(pids, cores);
    contenders.push({ name: contender.name, running });
  }
  return { contenders, loadPids };
}

async function runRounds(scenario: Scenario, { effort, signal, say }: Setting, rig: Rig): Promise<Series[]> {
  const longestReplyMs = scenario.tokenMs * Math.max(...scenario.traffic.map(({ tokens }) => tokens));
  const entries = rig.contenders.flatMap(({ name, running }) =>
    scenario.traffic.map((traffic) => ({
      series: { contender: name, traffic, rounds: [] as Figures[] },
      trial: { contender: running, traffic, longestReplyMs, loadPids: rig.loadPids },
    })),
  );

  for (const { series, trial } of effort.warmUpRequests > 0 ? entries : []) {
    if (series.traffic.perSecond === 0) continue;
    say(`${scenario.name}: warming up ${series.contender}, ${series.traffic.name}`);
    // The second of real traffic that follows the short requests warms the code for whole replies.
    const { problems } = await measure(
      { ...trial, seed: 0, seconds: 1, warmUpRequests: effort.warmUpRequests },
      signal,
    );
    if (problems.length > 0) throw new Error(`a reply was incomplete while warming up: ${problems[0]}`);
  }

  for (let round = 1; round <= effort.rounds; round++) {
    // A round has one schedule for all. The order rotates, so that drift in the machine favours no one.
    for (const { series, trial } of rotated(entries, round - 1)) {
      say(`${scenario.name}: round ${round} of ${effort.rounds}: ${series.contender}, ${series.traffic.name}`);
      series.rounds.push(await measure({ ...trial, seed: round, seconds: effort.seconds, warmUpRequests: 0 }, signal));
    }
  }
  return entries.map(({ series }) => series);
}

function rotated<Item>(items: readonly Item[], steps: number): Item[] {
  const first = steps % items.length;
  return [...items.slice(first), ...items.slice(0, first)];
}
