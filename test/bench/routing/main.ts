import { writeFile } from 'node:fs/promises';
import { createProgram, integerFlag, runProgram } from '../../../common/cli.js';
import { barChart, type Panel } from '../report/chart.js';
import { chatShapes, generateTrace } from './chat-trace.js';
import { defaultFleet, type FleetShape } from './replay.js';
import { costReport, envoyFloodReport, envoyReplayReport, floodReport, replayReport, type Report } from './reports.js';
import { readTrace } from './trace-file.js';
import { evictionsReport } from './unseen-evictions.js';

const program = createProgram('bench:routing', 'Measure admission and cache-aware routing.');
const chartHelp = 'also draw the result, as SVG';

program
  .command('replay')
  .description('Replay traces under each routing policy, on virtual time.')
  .argument('[files...]', "in Mooncake's or Azure's format; without any, generated conversations")
  .option('--replicas <n>', 'simulated engines', integerFlag(1, 256), defaultFleet.replicas)
  .option('--cache-tokens <n>', 'KV memory of each', integerFlag(1024, 100_000_000), defaultFleet.cacheTokens)
  .option('--slots <n>', 'batch size of each', integerFlag(1, 20_000), defaultFleet.slots)
  .option('--speed <n>', 'how many times faster requests arrive', integerFlag(1, 100), defaultFleet.speed)
  .option('--envoy <n>', 'replay the first n requests in real time through Envoy too', integerFlag(1, 20_000))
  .option('--chart <file>', chartHelp)
  .action(async (files: string[], { envoy, chart, ...fleet }: FleetShape & { envoy?: number; chart?: string }) => {
    const traces =
      files.length > 0
        ? await Promise.all(files.map(readTrace))
        : Object.values(chatShapes).map((shape) => generateTrace(shape));
    const panels: Panel[] = [];
    for (const trace of traces) {
      const slice = { ...trace, requests: trace.requests.slice(0, envoy) };
      panels.push(...print(envoy ? await envoyReplayReport(slice, fleet) : replayReport(trace, fleet)));
    }
    if (chart) await writeFile(chart, barChart(panels));
  });

program
  .command('flood')
  .description("Measure platinum's latency under a flood of bronze, and fairness between tenants, on virtual time.")
  .option('--envoy <seconds>', 'run the standard flood in real time through Envoy instead', integerFlag(1, 1800))
  .option('--chart <file>', chartHelp)
  .action(async ({ envoy, chart }: { envoy?: number; chart?: string }) => {
    const panels = print(envoy ? await envoyFloodReport(envoy) : floodReport());
    if (chart) await writeFile(chart, barChart(panels));
  });

program
  .command('evictions')
  .description(
    'Compare the two tiers of the prefix index under evictions that the picker does not cause, on virtual time.',
  )
  .action(() => void print({ markdown: evictionsReport(), panels: [] }));

program
  .command('cost')
  .description("Measure a decision's time as the fleet and the queue grow, and the prefix index's memory.")
  .action(() => void print(costReport()));

function print({ markdown, panels }: Report): readonly Panel[] {
  process.stdout.write(`${markdown}\n\n`);
  return panels;
}

await runProgram(program);
