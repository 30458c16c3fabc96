import { ms, percent, table, times } from '../report/markdown.js';
import type { Panel } from '../report/chart.js';
import { growthWithQueue, growthWithReplicas } from './decision-cost.js';
import { greedyTenants, measureShares } from './fairness.js';
import { floods, type Isolation, worstIsolation, standardFlood } from './flood.js';
import { indexMemory } from './index-memory.js';
import { policies, type PolicyName } from './policies.js';
import { type FleetShape, Replay, type Replayed } from './replay.js';
import { floodThroughEnvoy, replayThroughEnvoy } from './through-envoy.js';
import type { Trace } from './trace.js';

export interface Report {
  readonly markdown: string;
  readonly panels: readonly Panel[];
}

const ours: PolicyName = 'stay warm (default)';

function replayTable(trace: Trace, fleet: FleetShape, pooled: number, rows: [string, Replayed][]): string {
  const cache = `${fleet.replicas} replicas that cache ${fleet.cacheTokens} tokens each`;
  return `${trace.name}: ${trace.requests.length} requests on ${cache}. One pooled cache hits ${percent(pooled)}.\n\n${table(
    [
      ['Policy', 'Hit rate', 'Of pooled', 'TTFT p50', 'TTFT p99', 'Busiest ÷ mean', 'Refused'],
      ...rows.map(([name, { hitRate, ttftMs, imbalance, refused }]) => [
        ...[name, percent(hitRate), percent(hitRate / pooled)],
        ...[ms(ttftMs.p50), ms(ttftMs.p99), times(imbalance), `${refused}`],
      ]),
    ],
  )}`;
}

export function replayReport(trace: Trace, fleet: FleetShape): Report {
  const replay = new Replay(trace);
  const rows = (Object.keys(policies) as PolicyName[]).map((name): [string, Replayed] => [
    name,
    replay.under(name, fleet),
  ]);
  const pooled = replay.pooledHitRate(fleet);
  const bars = [
    ...rows.map(([label, { hitRate }]) => ({ label, value: hitRate })),
    { label: 'one pooled cache', value: pooled },
  ];
  return {
    markdown: replayTable(trace, fleet, pooled, rows),
    panels: [
      {
        title: `Prompt tokens served from cache: ${trace.name}`,
        bars: bars.map((bar) => ({ ...bar, text: percent(bar.value), isOurs: bar.label === ours })),
      },
    ],
  };
}

/** Each policy twice, so that the model can be checked against the real thing. */
export async function envoyReplayReport(trace: Trace, fleet: FleetShape): Promise<Report> {
  const replay = new Replay(trace);
  const rows: [string, Replayed][] = [];
  for (const name of ['round-robin', ours] as const) {
    rows.push(
      [`${name}, virtual`, replay.under(name, fleet)],
      [`${name}, Envoy`, await replayThroughEnvoy(trace, name, fleet)],
    );
  }
  return { markdown: replayTable(trace, fleet, replay.pooledHitRate(fleet), rows), panels: [] };
}

export function isolationTable(rows: [string, Isolation][]): string {
  return table([
    ['Platinum TTFT p99', 'Idle', 'In the flood', 'Ratio', 'Without admission', 'Work kept'],
    ...rows.map(([name, { ttftP99Ms: p99, workKept }]) => [
      ...[name, ms(p99.idle), ms(p99.flooded), times(p99.flooded / p99.idle)],
      ...[ms(p99.withoutAdmission), percent(workKept)],
    ]),
  ]);
}

export function floodReport(): Report {
  const rows = Object.entries(floods).map(([name, flood]): [string, Isolation] => [name, worstIsolation(flood)]);
  const shares = Object.entries(greedyTenants).map(([name, tenant]) => [name, times(measureShares(tenant))]);
  const panels = rows.slice(0, 1).map(([, { ttftP99Ms: p99 }]) => ({
    title: 'Platinum TTFT p99',
    bars: [
      { label: 'idle fleet', value: p99.idle },
      { label: 'flood, with admission', value: p99.flooded, isOurs: true },
      { label: 'flood, without', value: p99.withoutAdmission },
    ].map((bar) => ({ ...bar, text: ms(bar.value) })),
  }));
  return {
    markdown: `${isolationTable(rows)}\n\n${table([['A tenant with', "Its tokens ÷ the other's"], ...shares])}`,
    panels,
  };
}

export async function envoyFloodReport(seconds: number): Promise<Report> {
  return {
    markdown: isolationTable(await floodThroughEnvoy(standardFlood, seconds)),
    panels: [],
  };
}

export function costReport(): Report {
  const growths = {
    '8 and 256 replicas, prompts of 2 to 16 KB': growthWithReplicas(16_000),
    '8 and 256 replicas, prompts too short to index': growthWithReplicas(200),
    '200 and 20,000 waiting': growthWithQueue(),
  };
  const rows = Object.entries(growths).map(([name, { smallUs, largeUs, ratio }]) => [
    ...[name, `${smallUs.toFixed(0)} µs`, `${largeUs.toFixed(0)} µs`, times(ratio)],
  ]);
  const mebibytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(0)} MiB`;
  const memory = indexMemory([25_000, 50_000, 100_000, 200_000]).map(({ prompts, liveBytes, reportedBytes }) => [
    ...[prompts.toLocaleString('en'), mebibytes(liveBytes), mebibytes(reportedBytes)],
  ]);
  const tables = [
    table([['One step with', 'Few', 'Many', 'Ratio'], ...rows]),
    table([['Distinct prompts', 'Live', 'Reported'], ...memory]),
  ];
  return { markdown: tables.join('\n\n'), panels: [] };
}
