import { createProgram, integerFlag, runProgram, stopSignal } from '../../../common/cli.js';
import { UserError } from '../../../common/errors.js';
import { findEnvoy } from '../../../envoy/binary.js';
import { Stores } from '../../harness/trio.js';
import { divideCores } from '../machine/cores.js';
import { requireCpuTimes } from '../machine/cpu-time.js';
import { Teardown } from '../machine/teardown.js';
import { ms, percent, table, times } from '../report/markdown.js';
import { quickEffort } from '../rig.js';
import { runScenario } from '../rounds.js';
import { chatShapes, generateTrace } from '../routing/chat-trace.js';
import { standardFlood } from '../routing/flood.js';
import { defaultFleet } from '../routing/replay.js';
import { isolationTable } from '../routing/reports.js';
import { floodThroughEnvoy, replayThroughEnvoy } from '../routing/through-envoy.js';
import { cpuScenario } from './cpu.js';
import { cpuReport } from './cpu-report.js';
import { failoverThroughEnvoy, recoveryLimitMs, sharesThroughEnvoy } from './through-envoy.js';
import { greedyShare, hitRate, layouts, platinumRatio } from './virtual.js';

const say = (message: string): void => void process.stderr.write(`${message}\n`);
const print = (markdown: string): void => void process.stdout.write(`${markdown}\n\n`);

const maxCpuRatio = 1.5;

function withStores<Flags>(run: (stores: Stores, flags: Flags) => Promise<void>): (flags: Flags) => Promise<void> {
  return async (flags) => {
    const teardown = new Teardown();
    try {
      const stores = await Stores.start();
      teardown.add(stores.pids, () => stores.stop());
      await run(stores, flags);
    } finally {
      await teardown.run();
    }
  };
}

async function cpu(stores: Stores, { rounds, quick }: { rounds: number; quick?: boolean }): Promise<void> {
  requireCpuTimes();
  const interrupt = new AbortController();
  void stopSignal().then((signal) => interrupt.abort(new UserError(`Stopped by ${signal}.`)));
  const effort = quick ? quickEffort : { rounds, seconds: 6, warmUpRequests: 500, scale: 1 };
  const setting = { envoy: await findEnvoy(say), cores: await divideCores(), effort, signal: interrupt.signal, say };
  const result = await runScenario(cpuScenario(stores, quick ? 0 : 12_000), setting);
  const { markdown, ratio } = cpuReport(result);
  print(markdown);
  const [problem] = result.series.flatMap((series) => series.rounds.flatMap(({ problems }) => problems));
  if (problem) throw new UserError(`A reply was incomplete: ${problem}`);
  if (!quick && !(ratio <= maxCpuRatio)) throw new UserError(`Three pickers cost more than ${maxCpuRatio}× one.`);
}

function virtual(): void {
  const rows = Object.entries(layouts).map(([name, pickers]) => [
    ...[name, times(platinumRatio(pickers)), times(greedyShare(pickers)), percent(hitRate(pickers))],
  ]);
  print(table([['Pickers', 'Platinum TTFT p99 ÷ idle', "Greedy tenant's tokens ÷ the other's", 'Hit rate'], ...rows]));
}

async function envoy(stores: Stores, { seconds }: { seconds: number }): Promise<void> {
  print(isolationTable(await floodThroughEnvoy(standardFlood, seconds, stores)));
  print(`The greedy tenant's tokens ÷ the other's: ${times(await sharesThroughEnvoy(seconds / 2, stores))}`);
  const trace = generateTrace({ ...chatShapes.chat, conversationsPerSecond: 2 }, { seconds: seconds / 2 });
  const fleet = { ...defaultFleet, replicas: 4 };
  for (const [name, given] of Object.entries({ 'one picker': undefined, three: stores })) {
    const { hitRate, refused } = await replayThroughEnvoy(trace, 'stay warm (default)', fleet, given);
    print(`Hit rate with ${name}: ${percent(hitRate)} of ${trace.requests.length} requests, ${refused} refused`);
  }
}

async function failover(stores: Stores, { seconds }: { seconds: number }): Promise<void> {
  const rows = [['The coordinator gets', 'Platinum is served after', 'Slowest TTFT before', 'From 2 s on', 'Failed']];
  let hasMissed = false;
  for (const signal of ['SIGTERM', 'SIGKILL', 'SIGSTOP'] as const) {
    const { recoveryMs, slowestTtftMs, failed } = await failoverThroughEnvoy(signal, seconds, stores);
    rows.push([signal, ms(recoveryMs), ms(slowestTtftMs.before), ms(slowestTtftMs.after), `${failed}`]);
    hasMissed ||= recoveryMs > recoveryLimitMs || failed > 0;
  }
  print(table(rows));
  if (hasMissed) throw new UserError(`A request failed, or platinum was held up for more than ${recoveryLimitMs} ms.`);
}

const program = createProgram('bench:pickers', 'Measure three pickers beside one.');

program
  .command('cpu')
  .description('Measure CPU per request, summed over the pickers.')
  .option('--rounds <n>', 'how often each measurement is repeated', integerFlag(1, 50), 5)
  .option('--quick', 'only check that every reply arrives whole')
  .action(withStores(cpu));

program.command('virtual').description('Measure priority, fairness and cache hits on virtual time.').action(virtual);

program
  .command('envoy')
  .description('Measure the same in real time, through Envoy.')
  .option('--seconds <n>', 'how long each flood lasts', integerFlag(10, 1800), 200)
  .action(withStores(envoy));

program
  .command('failover')
  .description('Measure how long the loss of a coordinator holds up platinum, in a flood.')
  .option('--seconds <n>', 'how long platinum is watched before and after', integerFlag(1, 300), 10)
  .action(withStores(failover));

await runProgram(program);
