import { createProgram, runProgram } from '../../../common/cli.js';
import { modelOf, VirtualFleet } from '../../harness/virtual-fleet.js';
import { table } from '../report/markdown.js';
import { median } from '../statistics.js';

/** For every 25 nodes, five models that want 85% of the GPUs, on four fabrics and none. */
function fleetOf(size: number): VirtualFleet {
  const machines = Array.from({ length: size }, (_, i) => {
    const id = `n${String(i).padStart(4, '0')}`;
    if (i % 5 === 4) return { id, gpuClass: 'l40s', gpus: 4, domain: 1 };
    const fabric = `ib-${i % 5}`;
    return { id, gpuClass: i % 5 === 3 ? 'a100' : 'h100', fabrics: [fabric, fabric] };
  });
  const models = Array.from({ length: size / 25 }, (_, i) => [
    modelOf(`two-node-${i}`, 2, { nodes: 2, tp: 16 }),
    modelOf(`large-${i}`, 12, { tp: 4 }),
    modelOf(`medium-${i}`, 12, { tp: 2 }),
    modelOf(`older-${i}`, 16, { tp: 2, gpu_class: 'a100' }),
    modelOf(`small-${i}`, 17, { gpu_class: 'l40s' }),
  ]);
  return new VirtualFleet(machines, ...models.flat());
}

const scenarios: Record<string, (fleet: VirtualFleet) => void> = {
  'Placing everything on an empty fleet': () => {},
  'A settled fleet': (fleet) => void fleet.settle(),
  'One node in 20 being drained': (fleet) => {
    fleet.settle();
    for (const node of fleet.nodes.filter((_, i) => i % 20 === 0)) node.intent = 'draining';
  },
};

function cpuMs(fleet: VirtualFleet, times: number): number {
  const before = process.cpuUsage();
  for (let i = 0; i < times; i++) fleet.plan();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000 / times;
}

function bench({ quick = false }): void {
  const rows = Object.entries(scenarios).map(([name, prepare]) => {
    const [small, large] = [fleetOf(100), fleetOf(1000)];
    for (const fleet of [small, large]) prepare(fleet);
    // Interleaved, and the first three warm up.
    const rounds = Array.from(
      { length: quick ? 4 : 18 },
      () => [cpuMs(small, quick ? 1 : 20), cpuMs(large, quick ? 1 : 2)] as const,
    ).slice(3);
    const ratio = median(rounds.map(([few, many]) => many / few));
    const steps = `${small.plan().actions.length} and ${large.plan().actions.length}`;
    return [
      name,
      steps,
      ...[0, 1].map((i) => `${median(rounds.map((round) => round[i] ?? NaN)).toFixed(1)} ms`),
      `${ratio.toFixed(1)}×`,
    ];
  });
  process.stdout.write(
    `${table([['One round of planning', 'Steps', '100 nodes', '1,000 nodes', 'Ratio'], ...rows])}\n`,
  );
}

await runProgram(
  createProgram('bench:placement', "Measure how the planner's CPU time grows with the fleet.")
    .option('--quick', 'only check that it runs')
    .action(bench),
);
