import { writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { adminAccessFile, adminUrlOf } from '../../common/admin-access.js';
import { stopSignal } from '../../common/cli.js';
import { missingOnHost } from '../../common/config/host-checks.js';
import { loadConfig } from '../../common/config/load.js';
import { UnavailableError, UserError } from '../../common/errors.js';
import { lockFolder } from '../../common/folder-lock.js';
import { forgetLeader } from '../../common/follower.js';
import { createLogger, type Logger } from '../../common/logging.js';
import { findEnvoy } from '../../envoy/binary.js';
import { renderBootstrap } from '../../envoy/bootstrap.js';
import { asJson, forPeople, type Running } from './announcement.js';
import { drain } from './drain.js';
import { makeSetupLink } from './first-admin.js';
import { FirstKey } from './first-key.js';
import { writeConfig } from './generated-config.js';
import { answers } from './local-call.js';
import { forgetOtherNodes, type NodeKind, prepareNodes } from './local-nodes.js';
import {
  agentPart,
  controlPart,
  envoyPart,
  pickerFolder,
  pickerPart,
  pickerUrl,
  type Setup,
  stopEnginesCommand,
} from './parts.js';
import { awaitModels } from './placed-models.js';
import { choosePorts, type Ports } from './ports.js';
import { Supervisor } from './supervisor.js';

interface UpOptions {
  readonly engine?: string[];
  readonly model?: string;
  readonly config?: string;
  readonly nodes?: NodeKind;
  readonly port?: number;
  readonly pickers: number;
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
  const configFile = options.config ?? (await writeConfig(options, dataDir));
  const ports = await prepareConfig(configFile, options);
  const { config } = ports;
  const kind = options.nodes ?? (options.model ? 'local' : (options.config ?? options.engine) ? 'none' : 'simulated');
  const nodes = await prepareNodes(kind, config, dataDir);
  const supervisor = new Supervisor({ restart: options.restart, stopped, cleanUp: stopEnginesCommand(nodes) }, log);
  try {
    const firstKey = new FirstKey(dataDir);
    const hasRunBefore = await firstKey.wasShown();
    const isControlUp = await startParts(
      supervisor,
      { ...options, ...ports, configFile, dataDir, nodes },
      { envoyCommand, hasRunBefore, log },
    );

    const admin = await adminAccessFile(dataDir).read();
    if (!admin)
      throw new UserError(
        `control cannot reach its database, and ${dataDir} has no admin.json; start again when it can`,
      );
    if (isControlUp) {
      await forgetOtherNodes(admin, nodes, dataDir);
      if (nodes.length > 0) await awaitModels(admin, supervisor, { mustServe: !options.config });
    }
    const needsKey = options.auth && config.auth === 'keys';
    const apiKey = needsKey && !hasRunBefore ? await firstKey.create(admin) : undefined;
    const { processes } = supervisor;
    const running: Running = {
      config,
      configFile,
      dataDir: options.dataDir,
      isSimulated: kind === 'simulated',
      needsKey,
      apiKey,
      adminToken: admin.token,
      setupUrl: isControlUp ? await makeSetupLink(admin) : undefined,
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

/** Says whether control is up. Where the picker has keys from an earlier run, it serves without. */
async function startParts(
  supervisor: Supervisor,
  setup: Setup,
  { envoyCommand, hasRunBefore, log }: { envoyCommand: string; hasRunBefore: boolean; log: Logger },
): Promise<boolean> {
  const { config, dataDir, nodes, pickers } = setup;
  const bootstrap = join(dataDir, 'envoy.yaml');
  await writeFile(bootstrap, renderBootstrap(config));
  // They start with this control, and so belong to whichever store it is given.
  await Promise.all(
    [...nodes.map(({ workDir }) => workDir), ...pickers.map((one) => pickerFolder(setup, one))].map(forgetLeader),
  );
  // Agents start first, so that they stop last and control does not see its fleet vanish.
  for (const node of nodes) await supervisor.start(agentPart(node));
  const control = supervisor.start(controlPart(setup)).then(
    async () => {
      await supervisor.until('the control that leads this database has not given way', () =>
        answers(`${adminUrlOf(config)}/readyz`),
      );
      for (const one of pickers)
        await supervisor.until(`${one.name} has not reached control`, () => answers(`${pickerUrl(one)}/readyz`));
      return true;
    },
    (error: unknown) => {
      if (!hasRunBefore || !(error instanceof UnavailableError)) throw error;
      log.warn('control cannot reach its database; serving the keys of the last run');
      return false;
    },
  );
  const gateway = Promise.all(pickers.toReversed().map((one) => supervisor.start(pickerPart(setup, one)))).then(() =>
    supervisor.start(envoyPart(config, envoyCommand, bootstrap)),
  );
  return (await Promise.all([control, gateway]))[0];
}

async function prepareConfig(file: string, { port, pickers, redis, config: usersFile }: UpOptions): Promise<Ports> {
  const loaded = await loadConfig(file);
  const { config } = loaded;
  loaded.reject(missingOnHost(config));
  if (pickers > 1 && (redis ?? config.redis.url) === undefined)
    throw new UserError('several pickers would each allow the whole of every limit; add --redis URL');
  return choosePorts(config, { port, mayMoveInternal: usersFile === undefined, pickerCount: pickers });
}
