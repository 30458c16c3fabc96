#!/usr/bin/env -S node --no-memory-reducer
import { randomInt } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import type { sendUnaryData } from '@grpc/grpc-js';
import { type Address, formatAddress } from '../common/address.js';
import {
  createProgram,
  flagOf,
  integerFlag,
  loopbackAddress,
  runProgram,
  stopSignal,
  urlOption,
} from '../common/cli.js';
import { systemClock } from '../common/clock.js';
import { missingEngineKeys, tlsKeysOf, unusablePeerTls, unusableTls } from '../common/config/host-checks.js';
import type { Config } from '../common/config/schema.js';
import { controlAddresses, pickerAddresses } from '../common/config/service-schema.js';
import { ConfigSource } from '../common/config/source.js';
import { lockFolder } from '../common/folder-lock.js';
import { createLogger } from '../common/logging.js';
import { reportReady } from '../common/systemd.js';
import { createRegistry } from '../common/metrics.js';
import { until } from '../common/until.js';
import {
  type FirstTokenRequest,
  type FirstTokenResponse,
  FirstTokenResponseSchema,
} from '../proto/gen/llmgw/v1/progress_pb.js';
import { Dispatcher } from './admission/dispatcher.js';
import { Comparison } from './coordination/comparison.js';
import { Duty } from './coordination/duty.js';
import { Peers } from './coordination/peers.js';
import { Team } from './coordination/team.js';
import { EndpointDiscovery } from './endpoints/eds.js';
import { FleetUpdater } from './endpoints/fleet-updater.js';
import { Fleet } from './endpoints/fleet.js';
import { Scraper } from './endpoints/scraper.js';
import { buildSnapshot } from './endpoints/snapshot.js';
import type { Upstreams } from './endpoints/upstreams.js';
import { Tokenizer } from './engines/tokenizer.js';
import { ExtProcService } from './extproc/service.js';
import { GrpcServer } from './grpc-server.js';
import { followCaches } from './link/cache-feed.js';
import { observe } from './link/observation.js';
import { DecisionMetrics } from './metrics/decision-metrics.js';
import { RequestMetrics } from './metrics/request-metrics.js';
import { serveMetrics } from './metrics/server.js';
import { registerStateMetrics } from './metrics/state-metrics.js';
import { registerTenancyMetrics } from './metrics/tenancy-metrics.js';
import { registerPickerTlsMetrics } from './metrics/tls-metrics.js';
import { TraceMetrics } from './metrics/trace-metrics.js';
import { LargeBodyReader } from './openai/reader.js';
import { stopServing } from './shutdown.js';
import { startTenants } from './tenants.js';
import { startTracing } from './tracing/start.js';
import { AccessLog } from './usage/access-log.js';
import { Settlement } from './usage/settlement.js';
import { tuneV8 } from './v8.js';

interface Options {
  readonly config: string;
  readonly dataDir?: string;
  readonly auth: boolean;
  readonly listen?: Address;
  readonly metricsListen?: Address;
  readonly port?: number;
  readonly metricsPort?: number;
  readonly control?: Address[];
  readonly peers?: Address[];
  readonly redis?: string;
}

async function run(options: Options): Promise<void> {
  tuneV8();
  const stopped = stopSignal();
  const log = createLogger('picker');
  const { dataDir } = options;
  if (dataDir !== undefined) lockFolder(dataDir, 'picker');
  const source = new ConfigSource(
    {
      file: options.config,
      reader: 'picker',
      dataDir,
      overrides: options.auth ? {} : { auth: 'none' },
      checkHost: (config) => [
        ...missingEngineKeys(config),
        ...unusableTls(config, tlsKeysOf.picker),
        ...unusablePeerTls(withFlags(config, options)),
      ],
    },
    log,
  );
  const config = withFlags(await source.start(), options);
  const tenants = await startTenants(config, dataDir, log);

  const fleet = new Fleet(buildSnapshot(config), systemClock);
  const discovery = new EndpointDiscovery(log);
  const dispatcher = new Dispatcher(fleet, systemClock, Math.random);
  const scraper = new Scraper(fleet, (replica) => dispatcher.replicaChanged(replica), log);
  const team = new Team({
    fleet,
    dispatcher,
    clock: systemClock,
    seed: randomInt(2 ** 32) | 0,
    onUnanswered: (end) => settlement.settleUnanswered(end),
    onUsed: (requestId, used) => tenants.parts.limiter.settleOwn(requestId, used),
    onUpstreams: (ofPeers) => discovery.publishForPeers(ofPeers),
  });
  const publish = (upstreams: Upstreams): Promise<void> => {
    team.setUpstreams(upstreams);
    return discovery.publish(upstreams);
  };
  const updater = new FleetUpdater(fleet, publish, log);
  const peers = new Peers({
    team,
    listen: config.picker.listen,
    tls: config.picker.peer_tls ?? config.envoy.tls,
    hasOwnLimits: tenants.link !== undefined && tenants.shared === undefined,
    log,
  });
  const [{ link, feed, shared }, { requester }] = [tenants, team];
  let inForce = config;
  const apply = async (next = inForce): Promise<void> => {
    [inForce, log.level] = [next, next.log_level];
    await updater.update(buildSnapshot(next, feed?.placed));
    team.fleetChanged();
    peers.list(next.envoy.pickers);
    scraper.watchNewReplicas();
  };
  await apply();
  void feed?.run({ apply, observe: () => observe(fleet, dispatcher) });
  if (tenants.follower) void followCaches(tenants.follower, fleet.caches);
  // The copy on disk may be old, and control is usually there to correct it.
  if (link?.isSynced) await until(() => feed?.isSynced ?? true, 2000);

  const registry = createRegistry();
  const metrics = new DecisionMetrics(registry, fleet);
  const tracing = await startTracing(config, { team, metrics: new TraceMetrics(registry), log });
  const settlement = new Settlement({
    team,
    accounting: tenants.parts.accounting,
    metrics: new RequestMetrics(registry, fleet),
    finishRequest: (requestId) => extProc.finish(requestId),
    log,
  });
  const parts = {
    ...tenants.parts,
    fleet,
    requester,
    settlement,
    metrics,
    tracing,
    tokenizer: new Tokenizer(fleet, metrics, systemClock),
    largeBodies: new LargeBodyReader(systemClock),
    clock: systemClock,
  };
  const extProc: ExtProcService = new ExtProcService(parts, log);
  const comparison = new Comparison({
    team,
    config: () => inForce,
    redisMark: shared?.mark.bind(shared),
    clock: systemClock,
    log,
  });
  registerTenancyMetrics(registry, tenants);
  registerStateMetrics(registry, { fleet, team, comparison, dispatcher, extProc, config: source });
  registerPickerTlsMetrics(registry, config, peers);

  const accessLog = new AccessLog(settlement, log);
  const server = new GrpcServer(config, {
    process: extProc.serve.bind(extProc),
    streamAggregatedResources: discovery.serve.bind(discovery),
    streamAccessLogs: accessLog.serve.bind(accessLog),
    firstToken: ({ request }: { request: FirstTokenRequest }, reply: sendUnaryData<FirstTokenResponse>) => {
      requester.firstToken(request.notice);
      reply(null, create(FirstTokenResponseSchema));
    },
  });
  const isInStep = (): boolean => (link?.isSynced ?? true) && (feed?.isSynced ?? true);
  const metricsServer = await serveMetrics(
    config.picker.metrics_listen,
    registry,
    () => server.isServing && isInStep(),
  );
  await server.listen(peers.serve.bind(peers));
  await peers.start();
  // A coordinator that has not seen the engines' load would take a busy fleet for an idle one.
  if (peers.hasAny) await until(() => scraper.hasSeenAll, 1000);
  const duty = new Duty({
    team,
    isInStep,
    setServing: server.setServing.bind(server),
    dismissEnvoys: discovery.hangUp.bind(discovery),
    clock: systemClock,
    log,
  });
  duty.start();
  comparison.start();
  source.watch((next) => apply(withFlags(next, options)));
  updater.keepFresh();
  log.info({ listen: formatAddress(config.picker.listen), peers: team.peerCount }, 'picker ready');
  reportReady(log);

  log.info({ signal: await stopped }, 'picker stopping');
  duty.stop();
  const stopping = { drainMs: config.gateway.timeouts.drain.ms, isDropIn: config.picker.drop_in.enabled };
  await stopServing({ server, team, extProc, discovery, accessLog, log, ...stopping });
  await Promise.all([tenants.stop(), tracing?.stop()]);
  await metricsServer.close();
  process.exit(0);
}

function withFlags({ picker, envoy, redis, ...config }: Config, options: Options): Config {
  const { listen = picker.listen, metricsListen = picker.metrics_listen, control = picker.control } = options;
  return {
    ...config,
    picker: {
      ...picker,
      listen: { ...listen, port: options.port ?? listen.port },
      metrics_listen: { ...metricsListen, port: options.metricsPort ?? metricsListen.port },
      control,
    },
    envoy: { ...envoy, pickers: options.peers ?? envoy.pickers },
    redis: { ...redis, url: options.redis ?? redis.url },
  };
}

await runProgram(
  createProgram('llmgw-picker', "Authenticates Envoy's requests and picks their replicas.")
    .requiredOption('--config <file>', 'the config; reloaded when it changes, and on SIGHUP')
    .option('--data-dir <dir>', "where to keep the last good config, control's keys and the usage spool")
    .option('--control <addresses>', 'replaces picker.control', flagOf(controlAddresses))
    .option('--peers <addresses>', 'the pickers to work with, in place of envoy.pickers', flagOf(pickerAddresses))
    .addOption(urlOption('redis', 'replaces redis.url'))
    .option('--listen <address>', 'replaces picker.listen', loopbackAddress)
    .option('--metrics-listen <address>', 'replaces picker.metrics_listen', loopbackAddress)
    .option('--port <n>', 'replaces the port of picker.listen, for several pickers on a host', integerFlag(1, 65535))
    .option('--metrics-port <n>', 'replaces the port of picker.metrics_listen', integerFlag(1, 65535))
    .option('--no-auth', 'accept requests without a key')
    .action(run),
);
