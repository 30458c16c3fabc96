import { mkdirSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { lockFolder, nameOfLock } from '../../common/folder-lock.js';
import { listProcesses } from './processes.js';

/** All that an agent keeps. Only one process at a time has it. */
export class WorkDir {
  readonly path: string;
  readonly shards: string;
  readonly logs: string;
  readonly sockets: string;

  constructor(path: string) {
    lockFolder(path, 'agent');
    this.path = realpathSync(path);
    [this.shards, this.logs] = [join(this.path, 'shards'), join(this.path, 'logs')];
    this.sockets = join(this.path, 'kv');
    for (const folder of [this.shards, this.logs, this.sockets]) mkdirSync(folder, { recursive: true, mode: 0o700 });
  }

  /** Made of the path, so that engines are still known as this agent's after the folder has been emptied. */
  markerOf(replicaId: string): string {
    return join(this.shards, replicaId);
  }

  /** Those that have a process, whether or not they have a record. */
  async runningReplicaIds(): Promise<string[]> {
    const markers = (await listProcesses()).map(({ marker = '' }) => marker);
    return [...new Set(markers.filter((marker) => dirname(marker) === this.shards).map((marker) => basename(marker)))];
  }

  /** It is not kept in the folder, where a cloned machine would have it too. */
  installation(): Promise<string> {
    return nameOfLock(this.path, 'agent');
  }
}
