import { writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { type Address, formatAddress, isLoopback, locally } from '../../common/address.js';
import { stopSignal } from '../../common/cli.js';
import { missingEngineKeys, unusableTls } from '../../common/config/host-checks.js';
import { loadConfig } from '../../common/config/load.js';
import type { Config } from '../../common/config/schema.js';
import { messageOf } from '../../common/errors.js';
import { createLogger, type Logger } from '../../common/logging.js';
import { packagePath } from '../../common/package.js';
import { EnvoyAdmin } from '../../envoy/admin.js';
import { findEnvoy } from '../../envoy/binary.js';
import { renderBootstrap } from '../../envoy/bootstrap.js';
import { asJson, forPeople, type Running } from './announcement.js';
import { DataDir } from './data-dir.js';
import { startDemoFleet } from './demo-fleet.js';
import { discoverModels } from './discovery.js';
import { choosePorts } from './ports.js';
import { answers, Supervisor } from './supervisor.js';

interface UpOptions {
  readonly engine?: string[];
  readonly config?: string;
  readonly port?: number;
  readonly dataDir: string;
  readonly auth: boolean;
  readonly newKey?: boolean;
  readonly restart: boolean;
  readonly json?: boolean;
}

export async function up(options: UpOptions): Promise<void> {
  const log = createLogger('up');
  const envoyCommand = await findEnvoy((message) => process.stderr.write(`${message}\n`));
  const stopped = stopSignal('SIGHUP');
  const dataDir = await DataDir.claim(resolve(options.dataDir));
  const supervisor = new Supervisor({ restart: options.restart, stopped }, log);
  try {
    const configFile = options.config ?? (await writeConfig(options, dataDir, supervisor));
    const config = await prepareConfig(configFile, options);
    const needsKey = options.auth && config.auth === 'keys';
    const apiKey = needsKey && (options.newKey || !dataDir.hasKey) ? await dataDir.offerKey() : undefined;

    await startPicker(supervisor, config, [
      ...['--config', configFile, '--data-dir', dataDir.path],
      ...(options.auth ? [] : ['--no-auth']),
    ]);
    await startEnvoy(supervisor, config, { command: envoyCommand, bootstrap: join(dataDir.path, 'envoy.yaml') });

    const isSimulated = !options.config && !options.engine;
    const running: Running = { config, configFile, isSimulated, needsKey, apiKey, processes: supervisor.processes };
    process.stdout.write(options.json ? asJson(running) : forPeople(running));
    dataDir.keyWasShown();

    await stopped;
    await drain(config, log);
  } finally {
    await supervisor.stop();
    await dataDir.release();
  }
}

/** Without a config of the user's, `up` writes one, which is also a good start for their own. */
async function writeConfig({ engine }: UpOptions, dataDir: DataDir, supervisor: Supervisor): Promise<string> {
  const models = engine ? await discoverModels(engine) : await startDemoFleet(supervisor);
  const file = join(dataDir.path, 'generated.yaml');
  const heading = '# `llmgw up` writes this at every start. To keep changes, copy it and pass the copy to --config.\n';
  await writeFile(file, heading + stringify({ models }));
  return file;
}

async function prepareConfig(file: string, { port, config: usersFile }: UpOptions): Promise<Config> {
  const loaded = await loadConfig(file);
  const { config } = loaded;
  loaded.reject([...missingEngineKeys(config), ...unusableTls(config, ['gateway', 'envoy', 'picker'])]);
  return choosePorts(config, { port, mayMoveInternal: usersFile === undefined });
}

function startPicker(supervisor: Supervisor, { picker }: Config, args: readonly string[]): Promise<void> {
  const base = `http://${formatAddress(locally(picker.metrics_listen))}`;
  const moved = (flag: string, address: Address): string[] =>
    isLoopback(address) ? [flag, formatAddress(address)] : [];
  return supervisor.start({
    about: { role: 'picker', metrics: `${base}/metrics` },
    command: process.execPath,
    args: [
      packagePath('dist/picker/main.js'),
      ...args,
      ...moved('--listen', picker.listen),
      ...moved('--metrics-listen', picker.metrics_listen),
    ],
    isReady: () => answers(`${base}/healthz`),
  });
}

const envoyLogFormat = '{"level":"%l","time":"%Y-%m-%dT%T.%e%z","service":"envoy","msg":"%j"}';

async function startEnvoy(
  supervisor: Supervisor,
  config: Config,
  { command, bootstrap }: { readonly command: string; readonly bootstrap: string },
): Promise<void> {
  await writeFile(bootstrap, renderBootstrap(config));
  const { admin_listen, workers } = config.envoy;
  await supervisor.start({
    about: { role: 'envoy', admin: `http://${formatAddress(admin_listen)}` },
    command,
    args: [
      ...['--config-path', bootstrap, '--disable-hot-restart', '--log-level', 'warn', '--log-format', envoyLogFormat],
      ...(workers === undefined ? [] : ['--concurrency', String(workers)]),
    ],
    isReady: () => new EnvoyAdmin(admin_listen).isReady(),
  });
}

/** Lets running requests finish, until the config's limit or a second signal. */
async function drain({ envoy, gateway }: Config, log: Logger): Promise<void> {
  log.info('finishing the requests in progress; signal again to cut them');
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), gateway.timeouts.drain.ms);
  // One Ctrl-C under npm arrives twice: from the terminal, and again from npm.
  void sleep(1000, undefined, { ref: false })
    .then(() => stopSignal())
    .then(() => patience.abort());
  try {
    const unfinished = await new EnvoyAdmin(envoy.admin_listen).drain(patience.signal);
    if (unfinished > 0) log.warn({ requests: unfinished }, 'cutting the requests that have not finished');
  } catch (error) {
    log.warn({ cause: messageOf(error) }, 'Envoy does not answer, so it cannot be drained');
  } finally {
    clearTimeout(timer);
  }
}
