// How `llmgw up` runs each of the gateway's processes. URLs go in the environment, where other users cannot read their passwords.
import { join } from 'node:path';
import { type Address, formatAddress, isLoopback, locally } from '../../common/address.js';
import { adminUrlOf } from '../../common/admin-access.js';
import type { Config } from '../../common/config/schema.js';
import { packagePath } from '../../common/package.js';
import { EnvoyAdmin } from '../../envoy/admin.js';
import { answers } from './local-call.js';
import type { LocalNode } from './local-nodes.js';
import type { PickerPorts, Ports } from './ports.js';
import type { Part } from './supervisor.js';

export interface Setup extends Ports {
  readonly configFile: string;
  readonly dataDir: string;
  readonly auth: boolean;
  readonly database?: string;
  readonly redis?: string;
  readonly nodes: readonly LocalNode[];
}

export function controlPart({ config, configFile, dataDir, database, nodes }: Setup): Part {
  const url = adminUrlOf(config);
  return {
    about: { role: 'control', metrics: `${url}/metrics` },
    command: process.execPath,
    args: [
      packagePath('dist/control/main.js'),
      ...['--config', configFile, '--data-dir', dataDir],
      ...moved('--listen', config.control.listen),
      ...moved('--admin-listen', config.admin_listen),
      ...moved('--agent-listen', config.agent_listen),
      ...['--gateway-port', String(config.listen.port)],
      ...['--expect-nodes', String(nodes.length)],
    ],
    env: { ...process.env, LLMGW_DATABASE_URL: database },
    isReady: () => answers(`${url}/healthz`),
  };
}

export function pickerUrl({ metrics_listen }: PickerPorts): string {
  return `http://${formatAddress(locally(metrics_listen))}`;
}

export function pickerFolder({ dataDir }: Setup, { name }: PickerPorts): string {
  return join(dataDir, name);
}

export function pickerPart(setup: Setup, ports: PickerPorts): Part {
  const { config, configFile, auth, redis, peers } = setup;
  const { picker, control } = config;
  return {
    about: {
      role: 'picker',
      name: ports.name,
      listen: formatAddress(ports.listen),
      metrics: `${pickerUrl(ports)}/metrics`,
    },
    command: process.execPath,
    args: [
      '--no-memory-reducer', // See picker/v8.ts.
      packagePath('dist/picker/main.js'),
      ...['--config', configFile, '--data-dir', pickerFolder(setup, ports)],
      ...['--control', (picker.control ?? [locally(control.listen)]).map(formatAddress).join()],
      ...(peers ? ['--peers', peers.map(formatAddress).join()] : []),
      ...(auth ? [] : ['--no-auth']),
      ...moved('--listen', ports.listen),
      ...moved('--metrics-listen', ports.metrics_listen),
    ],
    env: { ...process.env, LLMGW_REDIS_URL: redis },
    isReady: () => answers(`${pickerUrl(ports)}/healthz`),
  };
}

/** It is ready when control says so. */
export function agentPart({ id, configFile }: LocalNode): Part {
  return {
    about: { role: 'agent', node: id },
    command: process.execPath,
    args: [packagePath('dist/agent/main.js'), '--config', configFile],
    env: { ...process.env, LLMGW_JOIN_TOKEN: undefined },
    isReady: () => Promise.resolve(true),
  };
}

/** Engines outlive their agents, and `up` must leave none. */
export function stopEnginesCommand(nodes: readonly LocalNode[]): string[] {
  const folders = nodes.map(({ workDir }) => workDir);
  return folders.length === 0
    ? []
    : [process.execPath, packagePath('dist/agent/main.js'), 'stop-engines', '--work-dir', ...folders];
}

const envoyLogFormat = '{"level":"%l","time":"%Y-%m-%dT%T.%e%z","service":"envoy","msg":"%j"}';

export function envoyPart({ envoy: { admin_listen, workers } }: Config, command: string, bootstrap: string): Part {
  return {
    about: { role: 'envoy', admin: `http://${formatAddress(admin_listen)}` },
    command,
    args: [
      ...['--config-path', bootstrap, '--disable-hot-restart', '--log-level', 'warn', '--log-format', envoyLogFormat],
      ...(workers === undefined ? [] : ['--concurrency', String(workers)]),
    ],
    isReady: () => new EnvoyAdmin(admin_listen).isReady(),
  };
}

/** Only loopback ports are ever moved, and only those may be given as flags. */
function moved(flag: string, address: Address): string[] {
  return isLoopback(address) ? [flag, formatAddress(address)] : [];
}
