#!/usr/bin/env node
import { create } from '@bufbuild/protobuf';
import type { sendUnaryData } from '@grpc/grpc-js';
import { InvalidArgumentError } from 'commander';
import { collectDefaultMetrics, Registry } from 'prom-client';
import { type Address, formatAddress, isLoopback, parseAddress } from '../common/address.js';
import { createProgram, runProgram, stopSignal } from '../common/cli.js';
import { systemClock } from '../common/clock.js';
import type { Config } from '../common/config/schema.js';
import { createLogger } from '../common/logging.js';
import {
  type FirstTokenRequest,
  type FirstTokenResponse,
  FirstTokenResponseSchema,
} from '../proto/gen/llmgw/v1/progress_pb.js';
import { Dispatcher } from './admission/dispatcher.js';
import { type ConfigOptions, ConfigSource } from './endpoints/config-source.js';
import { EndpointDiscovery } from './endpoints/eds.js';
import { FleetUpdater } from './endpoints/fleet-updater.js';
import { Fleet } from './endpoints/fleet.js';
import { Scraper } from './endpoints/scraper.js';
import { buildSnapshot } from './endpoints/snapshot.js';
import { ExtProcService } from './extproc/service.js';
import { serveEnvoy } from './grpc-server.js';
import { DecisionMetrics } from './metrics/decision-metrics.js';
import { RequestMetrics } from './metrics/request-metrics.js';
import { serveMetrics } from './metrics/server.js';
import { registerStateMetrics } from './metrics/state-metrics.js';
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
  const dispatcher = new Dispatcher(fleet, systemClock, Math.random);
  const scraper = new Scraper(fleet, (replica) => dispatcher.replicaChanged(replica), log);
  const apply = async (next: Config): Promise<void> => {
    log.level = next.log_level;
    await updater.update(buildSnapshot(next));
    dispatcher.fleetChanged();
    scraper.watchNewReplicas();
  };
  await apply(config);

  const registry = new Registry();
  const metrics = new DecisionMetrics(registry);
  const extProc = new ExtProcService({ fleet, dispatcher, metrics, clock: systemClock }, log);
  const settlement = new Settlement(fleet, dispatcher, new RequestMetrics(registry), log);
  registerStateMetrics(registry, { fleet, dispatcher, extProc, config: source });
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });

  const metricsServer = await serveMetrics(config.picker.metrics_listen, registry);
  const stopServing = await serveEnvoy(config, {
    process: extProc.serve.bind(extProc),
    streamAggregatedResources: discovery.serve.bind(discovery),
    streamAccessLogs: (stream: Parameters<typeof readAccessLog>[0]) => readAccessLog(stream, settlement, log),
    firstToken: ({ request }: { request: FirstTokenRequest }, reply: sendUnaryData<FirstTokenResponse>) => {
      dispatcher.firstToken(request.requestId);
      reply(null, create(FirstTokenResponseSchema));
    },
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
