#!/usr/bin/env node
import { createProgram, runProgram } from '../common/cli.js';
import { loadAgentConfig } from './config.js';
import { discoverHardware } from './discovery/hardware.js';
import { summarise } from './discovery/summary.js';

const program = createProgram('llmgw-agent', "llmgw's part on a GPU server.");

program
  .command('discover')
  .description("Show this host's GPUs, InfiniBand ports, CPUs and sensors. It changes nothing.")
  .option('--config <file>', "the agent's config, which names the fabrics")
  .option('--json', 'print all that was found as one JSON value')
  .action(async ({ config, json }: { config?: string; json?: boolean }) => {
    const hardware = await discoverHardware(await loadAgentConfig(config));
    for (const problem of hardware.problems) process.stderr.write(`warning: ${problem}\n`);
    process.stdout.write(`${json ? JSON.stringify(hardware) : summarise(hardware)}\n`);
  });

await runProgram(program);
