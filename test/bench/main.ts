import { Option } from 'commander';
import { createProgram, integerFlag, runProgram, stopSignal } from '../../common/cli.js';
import { UserError } from '../../common/errors.js';
import { findEnvoy } from '../../envoy/binary.js';
import { divideCores } from './machine/cores.js';
import { requireCpuTimes } from './machine/cpu-time.js';
import { describeHost } from './machine/host.js';
import { asJson, asMarkdown, failuresOf } from './report/report.js';
import { type Result, runScenario } from './rounds.js';
import { hurried, scenarios } from './scenarios.js';

interface Flags {
  readonly rounds: number;
  readonly seconds: number;
  readonly only?: string;
  readonly quick?: boolean;
  readonly json?: boolean;
}

const say = (message: string): void => void process.stderr.write(`${message}\n`);

async function bench({ rounds, seconds, only, quick = false, json }: Flags): Promise<void> {
  requireCpuTimes();
  const envoy = await findEnvoy(say);
  const cores = await divideCores();
  const host = await describeHost(envoy, cores);
  const interrupt = new AbortController();
  void stopSignal().then((signal) => interrupt.abort(new UserError(`Stopped by ${signal}.`)));

  const effort = quick ? { rounds: 1, seconds: 0.5, warmUpRequests: 0 } : { rounds, seconds, warmUpRequests: 3000 };
  const results: Result[] = [];
  for (const scenario of scenarios.filter(({ name }) => only === undefined || name === only)) {
    const setting = { envoy, cores, effort, signal: interrupt.signal, say };
    results.push(await runScenario(quick ? hurried(scenario) : scenario, setting));
  }

  const report = { host, effort, results, judgesTimings: !quick };
  process.stdout.write(json ? asJson(report) : asMarkdown(report));
  const failures = failuresOf(report);
  failures.forEach(say);
  if (failures.length > 0) process.exitCode = 1;
}

const names = scenarios.map(({ name }) => name);
const quickHelp = 'only check that every reply arrives whole, and give no verdict on timings';

await runProgram(
  createProgram('bench', 'Measure the latency and CPU that the gateway adds, beside a plain Envoy.')
    .option('--rounds <n>', 'how often each measurement is repeated', integerFlag(1, 50), 3)
    .option('--seconds <n>', 'how long requests arrive in each measurement', integerFlag(1, 300), 6)
    .addOption(new Option('--only <name>', 'run one scenario').choices(names))
    .addOption(new Option('--quick', quickHelp).conflicts(['rounds', 'seconds']))
    .option('--json', 'print the figures of every round as JSON, in place of the tables')
    .action(bench),
);
