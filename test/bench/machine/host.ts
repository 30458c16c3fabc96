import { execFile } from 'node:child_process';
import { cpus, release, totalmem } from 'node:os';
import { promisify } from 'node:util';
import { version } from '../../../common/package.js';
import type { Cores } from './cores.js';

export interface Host {
  readonly cpu: string;
  readonly cpuCount: number;
  readonly memoryGiB: number;
  readonly cores: Cores;
  readonly versions: Readonly<Record<string, string>>;
}

export async function describeHost(envoy: string, cores: Cores): Promise<Host> {
  const { stdout } = await promisify(execFile)(envoy, ['--version']);
  return {
    cpu: cpus()[0]?.model ?? 'unknown CPU',
    cpuCount: cpus().length,
    memoryGiB: Math.round(totalmem() / 2 ** 30),
    cores,
    versions: {
      Linux: release(),
      Node: process.versions.node,
      Envoy: /version: \w+\/([^/]+)/.exec(stdout)?.[1] ?? 'unknown',
      llmgw: version,
    },
  };
}
