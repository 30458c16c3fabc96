import { envoyWorkers } from '../contenders/contender.js';
import type { Host } from '../machine/host.js';
import { type Effort, engineCount, type Result } from '../rounds.js';
import { contendersTable } from './contenders-table.js';
import { replyLengthsTable, replyLengthsVerdict } from './reply-lengths.js';

interface Report {
  readonly host: Host;
  readonly effort: Effort;
  readonly results: readonly Result[];
  readonly judgesTimings: boolean;
}

export function asMarkdown({ host, effort, results, judgesTimings }: Report): string {
  const method = judgesTimings
    ? `Each figure is the median of the rounds (${effort.rounds}), with their range in brackets.`
    : 'A quick run only checks that replies arrive whole. Its timings are of cold processes, and are not judged.';
  const sections = results.flatMap((result) => [
    `### ${result.scenario.title}`,
    describeLoad(result, effort),
    ...(result.scenario.compares === 'contenders'
      ? [contendersTable(result.series)]
      : [replyLengthsTable(result.series), ...(judgesTimings ? [replyLengthsVerdict(result.series).sentence] : [])]),
  ]);
  return `${[...sections, describeMachine(host), method].join('\n\n')}\n`;
}

export function asJson(report: Report): string {
  const { host, effort, results } = report;
  const scenarios = results.map(({ scenario: { name, tokenMs }, series }) => ({ name, tokenMs, series }));
  return `${JSON.stringify({ host, effort, scenarios, failures: failuresOf(report) }, undefined, 2)}\n`;
}

/** The reasons, if any, for which the run fails. */
export function failuresOf({ results, judgesTimings }: Report): string[] {
  const verdicts = results
    .filter(({ scenario }) => judgesTimings && scenario.compares === 'reply-lengths')
    .map(({ series }) => replyLengthsVerdict(series));
  return [...results.flatMap(incompleteReplies), ...verdicts.flatMap(({ isMet, sentence }) => (isMet ? [] : sentence))];
}

function incompleteReplies({ scenario, series }: Result): string[] {
  return series.flatMap(({ contender, traffic, rounds }) => {
    const problems = rounds.flatMap((figures) => figures.problems);
    if (problems.length === 0) return [];
    const kinds = [...new Set(problems)].slice(0, 5).join('; ');
    return `${scenario.name}: ${contender}, ${traffic.name}: ${problems.length} incomplete (${kinds})`;
  });
}

function describeLoad({ scenario: { traffic, tokenMs } }: Result, { seconds }: Effort): string {
  const perSecond = Math.max(...traffic.map((kind) => kind.perSecond));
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
