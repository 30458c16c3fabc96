#!/usr/bin/env node
import { InvalidArgumentError } from 'commander';
import { collectDefaultMetrics, Registry } from 'prom-client';
import { type Address, formatAddress, isLoopback, parseAddress } from '../common/address.js';
import { createProgram, runProgram, stopSignal } from '../common/cli.js';
import { systemClock } from '../common/clock.js';
import type { Config } from '../common/config/schema.js';
import { createLogger } from '../common/logging.js';
import { Dispatcher } from './dispatcher.js';
import { type ConfigOptions, ConfigSource } from './endpoints/config-source.js';
import { EndpointDiscovery } from './endpoints/eds.js';
import { FleetUpdater } from './endpoints/fleet-updater.js';
import { Fleet } from './endpoints/fleet.js';
import { Scraper } from './endpoints/scraper.js';
import { buildSnapshot } from './endpoints/snapshot.js';
import { ExtProcService } from './extproc/service.js';
import { serveEnvoy } from './grpc-server.js';
import { RequestMetrics } from './metrics/request-metrics.js';
import { serveMetrics } from './metrics/server.js';
import { registerStateMetrics } from './metrics/state-metrics.js';
import { Scheduler } from './scheduling/scheduler.js';
import { readAccessLog } from './usage/access-log.js';
import { Settlement } from './usage/settlement.js';

async function run(options: ConfigOptions): Promise<void> {
  const stopped = stopSignal();
  const log = createLogger('picker');
  const source = new ConfigSource(options, log);
  const config = await source.start();

  const fleet = new Fleet(buildSnapshot(config), systemClock);
  const discovery = new EndpointDiscovery(log);
  const updater = new FleetUpdater(fleet, discovery, log);
  const scraper = new Scraper(fleet, log);
  const apply = async (next: Config): Promise<void> => {
    log.level = next.log_level;
    await updater.update(buildSnapshot(next));
    scraper.watchNewReplicas();
  };
  await apply(config);

  const registry = new Registry();
  const dispatcher = new Dispatcher(fleet, new Scheduler(Math.random));
  const extProc = new ExtProcService({ fleet, dispatcher, clock: systemClock }, log);
  const settlement = new Settlement(fleet, new RequestMetrics(registry), log);
  registerStateMetrics(registry, { fleet, extProc, config: source });
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });

  const metricsServer = await serveMetrics(config.picker.metrics_listen, registry);
  const stopServing = await serveEnvoy(config, {
    process: extProc.serve.bind(extProc),
    streamAggregatedResources: discovery.serve.bind(discovery),
    streamAccessLogs: (stream: Parameters<typeof readAccessLog>[0]) => readAccessLog(stream, settlement, log),
  });
  source.watch(apply);
  updater.keepFresh();
  log.info({ listen: formatAddress(config.picker.listen) }, 'picker ready');

  log.info({ signal: await stopped }, 'picker stopping');
  await stopServing();
  await metricsServer.close();
  process.exit(0);
}

/** Other addresses belong in the config, where they are checked against its TLS settings. */
function loopbackAddress(text: string): Address {
  const address = parseAddress(text);
  if (!address || !isLoopback(address)) throw new InvalidArgumentError('Give a loopback address, as 127.0.0.1:9002.');
  return address;
}

await runProgram(
  createProgram('llmgw-picker', "Authenticates Envoy's requests and picks their replicas.")
    .requiredOption('--config <file>', 'the config; reloaded when it changes, and on SIGHUP')
    .option('--data-dir <dir>', 'keep the last good config here, and accept the keys that `llmgw up` made here')
    .option('--listen <address>', 'replaces picker.listen', loopbackAddress)
    .option('--metrics-listen <address>', 'replaces picker.metrics_listen', loopbackAddress)
    .option('--no-auth', 'accept requests without a key')
    .action(run),
);
