#!/usr/bin/env node
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Address, formatAddress } from '../common/address.js';
import { adminAccessFile, adminUrlOf, defaultDataDir } from '../common/admin-access.js';
import { createProgram, integerFlag, loopbackAddress, runProgram, stopSignal, urlOption } from '../common/cli.js';
import { unusableTls } from '../common/config/host-checks.js';
import { ConfigSource } from '../common/config/source.js';
import { messageOf } from '../common/errors.js';
import { lockFolder } from '../common/folder-lock.js';
import { createLogger, type Logger } from '../common/logging.js';
import { AdminTokens, generateToken } from './accounts/tokens.js';
import { serveAdmin } from './api/server.js';
import { Catalog } from './catalog/catalog.js';
import { registerFleetMetrics } from './fleet/metrics.js';
import { startFleet } from './fleet/services.js';
import { Publisher } from './link/publisher.js';
import { Roster } from './link/roster.js';
import { LinkService } from './link/service.js';
import { ControlMetrics } from './metrics.js';
import { openChosenStore } from './store/choice.js';
import type { Store } from './store/store.js';
import { Tenancy } from './tenancy/tenancy.js';
import { removeExpired } from './usage/retention.js';

interface Options {
  readonly config: string;
  readonly dataDir: string;
  readonly database?: string;
  readonly listen?: Address;
  readonly adminListen?: Address;
  readonly agentListen?: Address;
  readonly expectNodes: number;
}

async function run(options: Options): Promise<void> {
  const stopped = stopSignal();
  const log = createLogger('control');
  const dataDir = resolve(options.dataDir);
  lockFolder(dataDir, 'control');
  // The pickers read the same file, and report its warnings and reloads.
  const source = new ConfigSource(
    { file: options.config, dataDir, checkHost: (config) => unusableTls(config, ['control.tls', 'tls']) },
    log.child({}, { level: 'error' }),
  );
  const config = await source.start();
  const catalog = new Catalog(config);
  source.watch((next) => (catalog.config = next));

  const url = options.database ?? config.store.url;
  const store = await openChosenStore({ dataDir, url, folder: config.store.path }, log);
  const [roster, metrics] = [new Roster(), new ControlMetrics()];
  const publisher = new Publisher({ store, roster, metrics, log });
  metrics.gauge('llmgw_control_pickers', 'Pickers that are connected.', () => roster.sessions.length);
  metrics.gauge(
    'llmgw_control_pickers_missing',
    'Pickers that went without a goodbye.',
    () => roster.missingIds.length,
  );
  metrics.gauge('llmgw_control_store_up', '0 while the database fails.', () => Number(publisher.isStoreUp));

  const fleet = await startFleet({
    catalog,
    store,
    metrics,
    log,
    expectedNodes: options.expectNodes,
    config: { ...config, agent_listen: options.agentListen ?? config.agent_listen },
    isStoreUp: () => publisher.isStoreUp,
  });
  registerFleetMetrics(metrics.registry, fleet);

  const accessFile = adminAccessFile(dataDir);
  const token = (await accessFile.read())?.token ?? generateToken();
  const tenancy = new Tenancy({ store, catalog, publish: (version) => publisher.publish(version) });
  const parts = { store, tenancy, fleet, publisher, roster, metrics, tokens: new AdminTokens(store, token), log };
  const { listen = config.control.listen, adminListen = config.admin_listen } = options;
  const link = await new LinkService(parts, publisher).listen({ ...config.control, listen }, fleet.feed);
  const adminConfig = { ...config, admin_listen: adminListen };
  await accessFile.write({ url: adminUrlOf(adminConfig), token });
  const admin = await serveAdmin(adminConfig, parts);
  void keepTidy(store, catalog, log);
  log.info({ admin: formatAddress(adminListen), store: store.name }, 'control ready');

  log.info({ signal: await stopped }, 'control stopping');
  const closing = Promise.all([admin.close(), publisher.stop(), fleet.reconciler.stop()])
    .then(() => link.forceShutdown())
    .then(() => store.close());
  await Promise.race([closing, sleep(4000)]);
  process.exit(0);
}

async function keepTidy(store: Store, catalog: Catalog, log: Logger): Promise<never> {
  for (;;) {
    await removeExpired(store, catalog.config.store.retention.ms).catch((error: unknown) => {
      log.warn({ cause: messageOf(error) }, 'cannot remove old usage');
    });
    await sleep(10 * 60_000, undefined, { ref: false });
  }
}

await runProgram(
  createProgram('llmgw-control', 'Places replicas, keeps the tenancy and the usage, and serves the admin API.')
    .requiredOption('--config <file>', 'the config; reloaded when it changes, and on SIGHUP')
    .option('--data-dir <dir>', 'where to keep the root token and the embedded store', defaultDataDir)
    .addOption(urlOption('database', 'use PostgreSQL; replaces store.url'))
    .option('--listen <address>', 'replaces control.listen', loopbackAddress)
    .option('--admin-listen <address>', 'replaces admin_listen', loopbackAddress)
    .option('--agent-listen <address>', 'replaces agent_listen', loopbackAddress)
    .option(
      '--expect-nodes <n>',
      'place nothing until this many nodes have reported, or fleet.restart_grace has passed',
      integerFlag(0, 100_000),
      0,
    )
    .action(run),
);
