#!/usr/bin/env node
import { createProgram, runProgram, stopSignal } from '../../common/cli.js';
import { createLogger } from '../../common/logging.js';
import { addFlags, readFlags } from './flags.js';
import { startServer } from './http/server.js';
import { Simulator } from './simulator.js';
import { stepClock } from './step-clock.js';

const program = addFlags(createProgram('llmgw-sim', "A simulated LLM engine with vLLM's API, metrics and timing."));

program.action(async () => {
  const settings = readFlags(program);
  const log = createLogger('sim');
  const stopped = stopSignal();
  const server = await startServer(new Simulator(settings, stepClock), settings, log);
  process.stdout.write(`${JSON.stringify({ url: server.url })}\n`);
  await stopped;
  await server.close();
});

await runProgram(program);
