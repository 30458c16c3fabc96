import { writeFileSync } from 'node:fs';
import { InvalidArgumentError, Option } from 'commander';
import { createProgram, integerFlag, runProgram, stopSignal } from '../../common/cli.js';
import { UserError } from '../../common/errors.js';
import { findEnvoy } from '../../envoy/binary.js';
import { findProgram } from '../harness/programs.js';
import { byCommand } from './contenders/by-command.js';
import type { Contender } from './contenders/contender.js';
import { installPeer, peers } from './contenders/peers.js';
import { divideCores } from './machine/cores.js';
import { requireCpuTimes } from './machine/cpu-time.js';
import { describeHost } from './machine/host.js';
import { hasOnlyLoopback, rerunOnLoopback } from './machine/network.js';
import { asChart, asJson, asMarkdown, failuresOf } from './report/report.js';
import { quickEffort } from './rig.js';
import { type Result, runScenario } from './rounds.js';
import { hurried, scenariosWith } from './scenarios.js';
import { growth } from './studies/growth.js';
import { neighbour } from './studies/neighbour.js';
import { openStreams } from './studies/open-streams.js';
import { soak } from './studies/soak.js';
import type { Finding } from './studies/study.js';

interface Flags {
  readonly rounds: number;
  readonly seconds: number;
  readonly only?: readonly string[];
  readonly quick?: boolean;
  readonly json?: boolean;
  readonly chart?: string;
  readonly peers?: readonly (keyof typeof peers)[];
  readonly gateway?: readonly Contender[];
}

const studies = [openStreams, growth, neighbour, soak];

const say = (message: string): void => void process.stderr.write(`${message}\n`);

async function bench(flags: Flags): Promise<void> {
  const { rounds, seconds, only, quick = false, json, chart } = flags;
  requireCpuTimes();
  const envoy = await findEnvoy(say);
  await Promise.all([findProgram('redis-server'), findProgram('postgres')]);
  const others = [...(await Promise.all((flags.peers ?? []).map(installPeer))), ...(flags.gateway ?? [])];
  if (others.length > 0 && !hasOnlyLoopback()) return rerunOnLoopback();

  const cores = await divideCores();
  const host = await describeHost(envoy, cores);
  const interrupt = new AbortController();
  void stopSignal().then((signal) => interrupt.abort(new UserError(`Stopped by ${signal}.`)));

  const effort = quick ? quickEffort : { rounds, seconds, warmUpRequests: 12_000, scale: 1 };
  const setting = { envoy, cores, effort, signal: interrupt.signal, say };
  const isChosen = ({ name }: { name: string }): boolean => only?.includes(name) ?? (quick || name !== soak.name);
  const [results, findings]: [Result[], Finding[]] = [[], []];
  for (const scenario of scenariosWith(others).filter(isChosen))
    results.push(await runScenario(quick ? hurried(scenario) : scenario, setting));
  for (const study of studies.filter(isChosen)) findings.push(await study.run(setting, others));

  const report = { host, effort, results, findings, judgesTimings: !quick };
  process.stdout.write(json ? asJson(report) : asMarkdown(report));
  if (chart) writeFileSync(chart, asChart(report));
  const failures = failuresOf(report);
  failures.forEach(say);
  if (failures.length > 0) process.exitCode = 1;
}

function gatewayFlag(text: string, earlier: Contender[] = []): Contender[] {
  const [, name, script] = /^([\w .-]{1,40})=(.+)$/s.exec(text) ?? [];
  if (!name || !script) throw new InvalidArgumentError('Write it as NAME=COMMAND, with a name of up to 40 characters.');
  const taken = [
    ...scenariosWith(earlier).flatMap(({ contenders }) => contenders.map((one) => one.name)),
    ...Object.keys(peers),
  ];
  if (taken.includes(name)) throw new InvalidArgumentError('Another contender has that name.');
  return [...earlier, byCommand(name, script)];
}

const names = [...scenariosWith([]), ...studies].map(({ name }) => name);
const quickHelp = 'only check that every reply arrives whole, and give no verdict on timings';

await runProgram(
  createProgram('bench', 'Measure the latency and CPU that the gateway adds, beside a plain Envoy and its peers.')
    .option('--rounds <n>', 'how often each measurement is repeated; `length` gets at least 15', integerFlag(1, 50), 3)
    .option('--seconds <n>', 'how long requests arrive in each measurement', integerFlag(1, 300), 6)
    .addOption(new Option('--only <names...>', 'run these; by default, all but the soak').choices(names))
    .addOption(new Option('--quick', quickHelp).conflicts(['rounds', 'seconds']))
    .addOption(new Option('--peers <names...>', 'also measure these, which pip installs').choices(Object.keys(peers)))
    .option('--gateway <name=command>', 'also measure the gateway that a shell command starts', gatewayFlag)
    .option('--chart <file>', "write the streams' CPU as SVG")
    .option('--json', 'print the figures of every round as JSON, in place of the tables')
    .action(bench),
);
