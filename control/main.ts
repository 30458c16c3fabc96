#!/usr/bin/env node
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Address, formatAddress } from '../common/address.js';
import { adminAccessFile, adminUrlOf, defaultDataDir } from '../common/admin-access.js';
import { createProgram, integerFlag, loopbackAddress, runProgram, stopSignal, urlOption } from '../common/cli.js';
import { missingOidcSecret, tlsKeysOf, unusableTls } from '../common/config/host-checks.js';
import type { Config } from '../common/config/schema.js';
import { ConfigSource } from '../common/config/source.js';
import { createLogger } from '../common/logging.js';
import { reportReady } from '../common/systemd.js';
import { AdminTokens, generateToken } from './accounts/tokens.js';
import { AdminListener } from './api/listener.js';
import { standbyApi } from './api/server.js';
import { Catalog } from './catalog/catalog.js';
import { Candidate } from './election/candidate.js';
import { Election } from './election/election.js';
import { holdPorts } from './election/held-ports.js';
import { reportAsStandby } from './election/standbys.js';
import { loadAuthority } from './fleet/certificates.js';
import { lead, type Leader } from './leader.js';
import { ControlMetrics } from './metrics.js';
import { openChosenStore } from './store/choice.js';

interface Options {
  readonly config: string;
  readonly dataDir: string;
  readonly database?: string;
  readonly listen?: Address;
  readonly adminListen?: Address;
  readonly agentListen?: Address;
  readonly gatewayPort?: number;
  readonly expectNodes: number;
}

/** A frozen database must not hold up a stop. */
const stopLimitsMs = { work: 2000, lease: 3000, store: 3000 };

async function run(options: Options): Promise<void> {
  const stopped = stopSignal();
  const log = createLogger('control');
  const dataDir = resolve(options.dataDir);
  const candidate = await Candidate.open(dataDir);
  // The pickers read the same file, and report its warnings and reloads.
  const source = new ConfigSource(
    {
      file: options.config,
      reader: 'control',
      dataDir,
      checkHost: (config) => [...unusableTls(config, tlsKeysOf.control), ...missingOidcSecret(config)],
    },
    log.child({}, { level: 'error' }),
  );
  const catalog = new Catalog(await source.start());
  const config = withFlags(catalog.config, options);
  source.watch((next) => (catalog.config = next));

  const url = options.database ?? config.store.url;
  const store = await openChosenStore({ dataDir, controlId: candidate.id, url, folder: config.store.path }, log);
  const election = new Election({ store, candidate, leaseMs: config.control.lease.ms, log });
  const metrics = new ControlMetrics(election, config);

  const accessFile = adminAccessFile(dataDir);
  const token = (await accessFile.read())?.token ?? generateToken();
  await accessFile.write({ url: adminUrlOf(config), token });
  const tokens = new AdminTokens(store, candidate.id, token);
  await tokens.shareRoot();

  const admin = new AdminListener(config, await standbyApi({ config, election, metrics, log }));
  const parts = { config, catalog, store, election, tokens, admin, metrics, expectedNodes: options.expectNodes, log };
  const open = async (role: string): Promise<void> => {
    await admin.listen();
    log.info({ admin: formatAddress(config.admin_listen), store: store.name, id: candidate.id, role }, 'control ready');
    reportReady(log);
  };
  let leader: Leader | undefined;
  // It rejects if the start fails, or when another control takes over. The process then ends, and with it all that was pending.
  const serve = async (): Promise<unknown> => {
    const leadsAtOnce = await election.tryToLead();
    if (!leadsAtOnce) {
      // What would stop it from leading must show now, and not in a failover.
      await loadAuthority(config.tls);
      const freePorts = await holdPorts(config);
      await open('standby');
      const standingBy = new AbortController();
      void reportAsStandby({ store, catalog, controlId: candidate.id }, standingBy.signal);
      await election.waitToLead();
      standingBy.abort();
      await freePorts();
    }
    const start = async (): Promise<void> => {
      leader = await lead(parts);
      if (leadsAtOnce) await open('leader');
    };
    return Promise.all([election.keepLease(), start(), stopped]);
  };

  try {
    await Promise.race([serve(), stopped]);
    log.info({ signal: await stopped }, 'control stopping');
    await Promise.race([leader?.stop(), sleep(stopLimitsMs.work)]);
  } finally {
    await Promise.race([election.resign(), sleep(stopLimitsMs.lease)]);
  }
  await Promise.race([store.close(), sleep(stopLimitsMs.store)]);
  process.exit(0);
}

function withFlags(config: Config, { listen, adminListen, agentListen, gatewayPort }: Options): Config {
  return {
    ...config,
    listen: { ...config.listen, port: gatewayPort ?? config.listen.port },
    control: { ...config.control, listen: listen ?? config.control.listen },
    admin_listen: adminListen ?? config.admin_listen,
    agent_listen: agentListen ?? config.agent_listen,
  };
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
      '--gateway-port <n>',
      "replaces the port of listen, for the portal's snippets and playground",
      integerFlag(1, 65535),
    )
    .option(
      '--expect-nodes <n>',
      'place nothing until this many nodes have reported, or fleet.restart_grace has passed',
      integerFlag(0, 100_000),
      0,
    )
    .action(run),
);
