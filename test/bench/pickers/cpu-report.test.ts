import { expect, test } from 'vitest';
import { traffic } from './cpu.js';
import { cpuReport } from './cpu-report.js';

/** Rounds of one second. */
const seriesOf = (contender, traffic, ...cpuMs) => ({
  contender,
  traffic,
  rounds: cpuMs.map((cpuMs) => ({ cpuMs, requests: traffic.perSecond, windowMs: 1000, firstByteMs: { p50: 2 } })),
});
const alone = (coordinator, envoy) => ({ coordinator, envoy, control: 500 });
const together = (coordinator, other) => ({ ...alone(coordinator, 700), 'picker 0': other, 'picker 2': other });
const thrice = (round) => [round, round, round];

const { markdown, ratio } = cpuReport({
  series: [
    seriesOf('1', traffic.busy, alone(100, 85), alone(200, 85), alone(50, 85)),
    seriesOf('3', traffic.busy, together(80, 50), together(100, 60), together(40, 20)),
    seriesOf('1', traffic.idle, ...thrice(alone(10, 5))),
    seriesOf('3', traffic.idle, ...thrice(together(10, 10))),
    seriesOf('1', traffic.third, ...thrice(alone(76, 38))),
    seriesOf('3', traffic.third, ...thrice(together(900, 900))),
  ],
});
const cellsOf = (name) =>
  markdown
    .split('\n')
    .find((line) => line.startsWith(`| ${name}`))
    .split(/ *\| */)
    .slice(2, -1);

test("the ratio that is judged is the median round's, of every picker with its idle cost and nothing else", () => {
  expect(ratio).toBeCloseTo(1.6);
  expect(cellsOf("All pickers' CPU")).toEqual(['1.00 (0.50 to 2.00)', '1.80 (0.80 to 2.20)', '1.60× (1.10 to 1.80)']);
});

test('the lone picker and its Envoy are each compared with themselves at a third of the rate, beyond idle', () => {
  expect(cellsOf('A picker without peers')).toEqual(['0.90 (0.40 to 1.90)', '2.00', '2.22× (1.05 to 5.00)']);
  expect(cellsOf('Its Envoy')).toEqual(['0.80', '1.00', '1.25×']);
});
