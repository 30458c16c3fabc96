import { envoyWorkers } from '../contenders/contender.js';
import { direct } from '../contenders/direct.js';
import { llmgw } from '../contenders/llmgw.js';
import type { Host } from '../machine/host.js';
import { type Effort, engineCount } from '../rig.js';
import type { Result, Series } from '../rounds.js';
import { replyLengths, type Traffic } from '../scenarios.js';
import { median, sum } from '../statistics.js';
import type { Finding } from '../studies/study.js';
import { barChart } from './chart.js';
import { contendersTable, ourCpuByRole } from './contenders-table.js';
import { cpuMsPerRequest, seriesOf } from './figures.js';
import { ms, percent, table } from './markdown.js';
import { replyLengthsTable, replyLengthsVerdict } from './reply-lengths.js';
import { targetsTable } from './targets.js';

interface Report {
  readonly host: Host;
  readonly effort: Effort;
  readonly results: readonly Result[];
  readonly findings: readonly Finding[];
  readonly judgesTimings: boolean;
}

export function asMarkdown({ host, effort, results, findings, judgesTimings }: Report): string {
  const method = judgesTimings
    ? `Each figure is the median of the rounds (${effort.rounds}, unless said), with their range in brackets.`
    : 'A quick run only checks that replies arrive whole. Its timings are of cold processes, and are not judged.';
  const sections = results.flatMap(({ scenario, series }) => {
    const load = (kind: Traffic): string => describeLoad(kind, scenario.tokenMs, effort);
    if (scenario.compares === 'reply-lengths') {
      const verdict = judgesTimings ? [replyLengthsVerdict(series).sentence] : [];
      return ['### Picker CPU by length of stream', load(replyLengths.long), replyLengthsTable(series), ...verdict];
    }
    return scenario.traffic.flatMap((kind) => {
      const all = series.filter(({ traffic }) => traffic === kind);
      return [`### ${kind.name}`, load(kind), contendersTable(all), ourCpuByRole(all)];
    });
  });
  const targets = judgesTimings ? targetsTable(results.flatMap(({ series }) => series)) : [];
  const studies = findings.flatMap(({ title, rows }) => [
    `### ${title}`,
    table(judgesTimings ? rows : rows.map((row) => row.slice(0, -1))),
  ]);
  return `${[...sections, ...targets, ...studies, describeMachine(host), method].join('\n\n')}\n`;
}

/** CPU per request for the two paced streams, of the contenders that took the whole load. */
export function asChart({ results }: Report): string {
  const panels = results.flatMap(({ scenario: { name, traffic, contenders }, series }) => {
    const charted = contenders.filter((one) => one !== direct && one.rateShare === undefined);
    return (name === 'streamed' ? traffic : []).map((kind) => {
      const all = series.filter((one) => one.traffic === kind);
      const bars = charted.map((one) => {
        const value = median(cpuMsPerRequest(seriesOf(all, one.name)));
        return { label: one.name, value, text: ms(value), isOurs: one === llmgw };
      });
      return { title: `CPU per request: ${kind.name}`, bars: bars.sort((a, b) => a.value - b.value) };
    });
  });
  return barChart(panels);
}

export function asJson(report: Report): string {
  const { host, effort, results, findings } = report;
  const scenarios = results.map(({ scenario: { name, tokenMs }, series }) => ({ name, tokenMs, series }));
  return `${JSON.stringify({ host, effort, scenarios, findings, failures: failuresOf(report) }, undefined, 2)}\n`;
}

/** The reasons, if any, for which the run fails. */
export function failuresOf({ host, results, judgesTimings }: Report): string[] {
  const verdicts = results
    .filter(({ scenario }) => judgesTimings && scenario.compares === 'reply-lengths')
    .map(({ series }) => replyLengthsVerdict(series));
  const swamped = judgesTimings ? results.flatMap(({ series }) => series.flatMap((one) => swampings(one, host))) : [];
  return [
    ...results.flatMap(incompleteReplies),
    ...swamped,
    ...verdicts.flatMap(({ isMet, sentence }) => (isMet ? [] : sentence)),
  ];
}

function incompleteReplies({ scenario, series }: Result): string[] {
  return series.flatMap(({ contender, traffic, rounds }) => {
    const problems = rounds.flatMap((figures) => figures.problems);
    if (problems.length === 0) return [];
    const kinds = [...new Set(problems)].slice(0, 5).join('; ');
    return `${scenario.name}: ${contender}, ${traffic.name}: ${problems.length} incomplete (${kinds})`;
  });
}

/** Work that a full core puts off falls outside the window. */
function swampings({ contender, traffic, rounds }: Series, { cores }: Host): string[] {
  const loadCores = cores.kind === 'pinned' ? cores.load.length : 1;
  const shares = {
    "the contender's core": rounds.map(({ cpuMs, windowMs }) => sum(Object.values(cpuMs)) / windowMs),
    'the load and the engines': rounds.map(({ loadCpuMs, windowMs }) => loadCpuMs / windowMs / loadCores),
  };
  return Object.entries(shares).flatMap(([what, share]) =>
    median(share) > 0.9 ? `${contender}, ${traffic.name}: ${percent(median(share))} busy: ${what}` : [],
  );
}

function describeLoad({ perSecond }: Traffic, tokenMs: number, { seconds }: Effort): string {
  const pace = tokenMs === 0 ? 'answer at once' : `give each stream ${Math.round(1000 / tokenMs)} tokens a second`;
  return `${perSecond} requests a second for ${seconds} s, to ${engineCount} simulated engines that ${pace}.`;
}

function describeMachine({ cpu, cpuCount, memoryGiB, versions, cores }: Host): string {
  const software = Object.entries(versions).map(([name, version]) => `${name} ${version}`);
  const pinning =
    cores.kind === 'pinned'
      ? `Contenders were pinned to core ${cores.contender}, and engines and load to ${cores.load.join(', ')}.`
      : `Nothing was pinned: ${cores.reason}.`;
  return `${cpuCount} × ${cpu}, ${memoryGiB} GiB; ${software.join(', ')}. Envoy workers: ${envoyWorkers}. ${pinning}`;
}
