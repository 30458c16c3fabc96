import type { Contender, RunningContender } from './contenders/contender.js';
import { type Figures, measure } from './measure.js';
import { type Setting, withRig } from './rig.js';
import type { Scenario, Traffic } from './scenarios.js';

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

type Started = Contender & { readonly running: RunningContender };

interface Field {
  readonly contenders: readonly Started[];
  readonly loadPids: Readonly<Record<string, number>>;
}

/** Starts the scenario's engines and contenders, and measures them in turn. */
export function runScenario(scenario: Scenario, setting: Setting): Promise<Result> {
  setting.say(`${scenario.name}: starting`);
  return withRig(setting, async (rig) => {
    const engineUrls = (await rig.startEngines({ 'token-ms': scenario.tokenMs })).map(({ url }) => url);
    const contenders: Started[] = [];
    for (const contender of scenario.contenders)
      contenders.push({ ...contender, running: await rig.start(contender, { engineUrls }) });
    return { scenario, series: await runRounds(scenario, setting, { contenders, loadPids: rig.loadPids }) };
  });
}

async function runRounds(scenario: Scenario, { effort, signal, say }: Setting, field: Field): Promise<Series[]> {
  const entries = scenario.traffic.flatMap((traffic) =>
    field.contenders.map(({ name, running, rateShare = 1 }) => ({
      series: { contender: name, traffic, rounds: [] as Figures[] },
      trial: {
        contender: running,
        traffic: { ...traffic, perSecond: traffic.perSecond * rateShare },
        longestReplyMs: scenario.tokenMs * traffic.tokens,
        warmUpRequests: traffic === scenario.traffic[0] ? effort.warmUpRequests * rateShare : 0,
        loadPids: field.loadPids,
      },
    })),
  );

  for (const { series, trial } of effort.warmUpRequests > 0 ? entries : []) {
    if (series.traffic.perSecond === 0) continue;
    say(`${scenario.name}: warming up ${series.contender}, ${series.traffic.name}`);
    // The second of real traffic that follows the short requests warms the code for whole replies.
    const { problems } = await measure({ ...trial, seed: 0, seconds: 1, longestReplyMs: 0 }, signal);
    if (problems.length > 0) throw new Error(`a reply was incomplete while warming up: ${problems[0]}`);
  }

  const rounds = Math.max(effort.rounds, scenario.minRounds ?? 1);
  for (let round = 1; round <= rounds; round++) {
    // A round has one schedule for all. The order rotates, so that drift in the machine favours no one.
    for (const { series, trial } of rotated(entries, round - 1)) {
      say(`${scenario.name}: round ${round} of ${rounds}: ${series.contender}, ${series.traffic.name}`);
      series.rounds.push(await measure({ ...trial, seed: round, seconds: effort.seconds, warmUpRequests: 0 }, signal));
    }
  }
  return entries.map(({ series }) => series);
}

function rotated<Item>(items: readonly Item[], steps: number): Item[] {
  const first = steps % items.length;
  return [...items.slice(first), ...items.slice(0, first)];
}
