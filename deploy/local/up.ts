import { writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { adminAccessFile } from '../../common/admin-access.js';
import { stopSignal } from '../../common/cli.js';
import { missingEngineKeys, unusableTls } from '../../common/config/host-checks.js';
import { loadConfig } from '../../common/config/load.js';
import type { Config } from '../../common/config/schema.js';
import { messageOf, UnavailableError, UserError } from '../../common/errors.js';
import { lockFolder } from '../../common/folder-lock.js';
import { createLogger, type Logger } from '../../common/logging.js';
import { EnvoyAdmin } from '../../envoy/admin.js';
import { findEnvoy } from '../../envoy/binary.js';
import { renderBootstrap } from '../../envoy/bootstrap.js';
import { asJson, forPeople, type Running } from './announcement.js';
import { startDemoFleet } from './demo-fleet.js';
import { discoverModels } from './discovery.js';
import { FirstKey } from './first-key.js';
import { answers } from './local-call.js';
import { controlPart, envoyPart, pickerPart, pickerUrl, type Setup } from './parts.js';
import { choosePorts } from './ports.js';
import { Supervisor } from './supervisor.js';

interface UpOptions {
  readonly engine?: string[];
  readonly config?: string;
  readonly port?: number;
  readonly dataDir: string;
  readonly auth: boolean;
  readonly database?: string;
  readonly redis?: string;
  readonly restart: boolean;
  readonly json?: boolean;
}

export async function up(options: UpOptions): Promise<void> {
  const log = createLogger('up');
  const envoyCommand = await findEnvoy((message) => process.stderr.write(`${message}\n`));
  const stopped = stopSignal('SIGHUP');
  const dataDir = resolve(options.dataDir);
  lockFolder(dataDir, 'up');
  const supervisor = new Supervisor({ restart: options.restart, stopped }, log);
  try {
    const configFile = options.config ?? (await writeConfig(options, dataDir, supervisor));
    const config = await prepareConfig(configFile, options);
    const firstKey = new FirstKey(dataDir);
    const hasRunBefore = await firstKey.wasShown();
    await startParts(supervisor, { ...options, config, configFile, dataDir }, { envoyCommand, hasRunBefore, log });

    const admin = await adminAccessFile(dataDir).read();
    if (!admin) throw new UserError(`admin.json has gone from ${dataDir}; start again when control can`);
    const needsKey = options.auth && config.auth === 'keys';
    const apiKey = needsKey && !hasRunBefore ? await firstKey.create(admin) : undefined;
    const isSimulated = !options.config && !options.engine;
    const { processes } = supervisor;
    const running: Running = {
      config,
      configFile,
      dataDir: options.dataDir,
      isSimulated,
      needsKey,
      apiKey,
      adminToken: admin.token,
      processes,
    };
    process.stdout.write(options.json ? asJson(running) : forPeople(running));
    if (apiKey) await firstKey.markShown();

    await stopped;
    await drain(config, log);
  } finally {
    await supervisor.stop();
  }
}

/** Where the picker has keys from an earlier run, a database that is down must not keep the gateway from serving. */
async function startParts(
  supervisor: Supervisor,
  setup: Setup,
  { envoyCommand, hasRunBefore, log }: { envoyCommand: string; hasRunBefore: boolean; log: Logger },
): Promise<void> {
  const { config, dataDir } = setup;
  const bootstrap = join(dataDir, 'envoy.yaml');
  await writeFile(bootstrap, renderBootstrap(config));
  const control = supervisor.start(controlPart(setup)).then(
    () => supervisor.until('the picker has not reached control', () => answers(`${pickerUrl(config)}/readyz`)),
    (error: unknown) => {
      if (!hasRunBefore || !(error instanceof UnavailableError)) throw error;
      log.warn('control cannot reach its database; serving the keys of the last run');
    },
  );
  const gateway = supervisor
    .start(pickerPart(setup))
    .then(() => supervisor.start(envoyPart(config, envoyCommand, bootstrap)));
  await Promise.all([control, gateway]);
}

/** Without a config of the user's, `up` writes one, which is also a good start for their own. */
async function writeConfig({ engine }: UpOptions, dataDir: string, supervisor: Supervisor): Promise<string> {
  const models = engine ? await discoverModels(engine) : await startDemoFleet(supervisor);
  const file = join(dataDir, 'generated.yaml');
  const heading = '# `llmgw up` writes this at every start. To keep changes, copy it and pass the copy to --config.\n';
  await writeFile(file, heading + stringify({ models }));
  return file;
}

async function prepareConfig(file: string, { port, config: usersFile }: UpOptions): Promise<Config> {
  const loaded = await loadConfig(file);
  const { config } = loaded;
  loaded.reject([...missingEngineKeys(config), ...unusableTls(config)]);
  return choosePorts(config, { port, mayMoveInternal: usersFile === undefined });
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
