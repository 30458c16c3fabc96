import { cpuMsPerRequest, each, minus, over, seriesWhere } from '../report/figures.js';
import { spread, table } from '../report/markdown.js';
import type { Result, Series } from '../rounds.js';
import type { Traffic } from '../scenarios.js';
import { median, sum } from '../statistics.js';
import { traffic } from './cpu.js';

const allPickers = /^(coordinator|picker)/;

const cpuMs = (series: Series, roles: RegExp): number[] =>
  each(series, (round) => sum(Object.entries(round.cpuMs).flatMap(([role, ms]) => (roles.test(role) ? ms : []))));

const requests = (series: Series): number[] => each(series, (round) => round.requests);

const beyondIdle = (loaded: Series, idle: Series, roles: RegExp): number[] =>
  over(minus(cpuMs(loaded, roles), cpuMs(idle, roles)), requests(loaded));

type Measured = Record<keyof typeof traffic, Series>;

function measuredWith(count: 1 | 3, { series }: Result): Measured {
  const under = (kind: Traffic): Series =>
    seriesWhere(series, (found) => found.contender === `${count}` && found.traffic === kind);
  return { busy: under(traffic.busy), idle: under(traffic.idle), third: under(traffic.third) };
}

const perRequest = ({ busy }: Measured): number[] => over(cpuMs(busy, allPickers), requests(busy));

const row = (name: string, base: number[], other: number[]): string[] => [
  name,
  spread(base),
  spread(other),
  spread(over(other, base), '×'),
];

function pickersTable(one: Measured, three: Measured): string {
  const both = (name: string, figure: (measured: Measured) => number[]): string[] =>
    row(name, figure(one), figure(three));
  const windowsMs = (series: Series): number[] => each(series, (round) => round.windowMs);
  return table([
    [`2 KB prompt, short reply, ${traffic.busy.name}`, 'One picker', 'Three', 'Ratio'],
    both("All pickers' CPU per request, ms", perRequest),
    row(
      `The same, with the one picker at ${traffic.third.name}, ms`,
      cpuMsPerRequest(one.third, 'coordinator'),
      perRequest(three),
    ),
    both('The first row beyond idle, ms', ({ busy, idle }) => beyondIdle(busy, idle, allPickers)),
    both("Of that, the coordinator's, ms", ({ busy, idle }) => beyondIdle(busy, idle, /^coordinator/)),
    both('All pickers idle, % of a core', ({ idle }) =>
      over(cpuMs(idle, allPickers), windowsMs(idle)).map((share) => 100 * share),
    ),
    both('Time to first byte, p50, ms', ({ busy }) => each(busy, ({ firstByteMs }) => firstByteMs.p50)),
  ]);
}

/** Envoy is the control: it has no peers and does not run on Node, so neither explains what rarer requests cost it. */
function ratesTable({ busy, idle, third }: Measured): string {
  const atBothRates = (name: string, roles: RegExp): string[] =>
    row(name, beyondIdle(busy, idle, roles), beyondIdle(third, idle, roles));
  return table([
    ['CPU per request beyond idle, ms', traffic.busy.name, traffic.third.name, 'Ratio'],
    atBothRates('A picker without peers', allPickers),
    atBothRates('Its Envoy', /^envoy/),
  ]);
}

export function cpuReport(result: Result): { markdown: string; ratio: number } {
  const [one, three] = [measuredWith(1, result), measuredWith(3, result)];
  return {
    markdown: `${pickersTable(one, three)}\n\n${ratesTable(one)}`,
    ratio: median(over(perRequest(three), perRequest(one))),
  };
}
