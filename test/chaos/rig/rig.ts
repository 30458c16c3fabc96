import { join } from 'node:path';
import { listProcesses } from '../../../agent/supervisor/processes.js';
import { adminAccessFile } from '../../../common/admin-access.js';
import { codeOf } from '../../../common/errors.js';
import { Admin } from '../../harness/admin.js';
import { enginesUnder, type ReplicaRow } from '../../harness/cluster.js';
import { scratchFolder } from '../../harness/command.js';
import { Postgres } from '../../harness/postgres.js';
import { Redis } from '../../harness/redis.js';
import { waitUntil } from '../wait.js';
import { sharedConfig } from './config.js';
import { nodes, prepareHosts } from './hosts.js';
import { Journal } from './journal.js';
import { Network } from './network.js';
import type { Part } from './part.js';
import { Reaper } from './reaper.js';

/** A whole installation of real processes, and the means to hurt it. It can be stopped however far its start has come. */
export class Rig {
  readonly folder = scratchFolder();
  readonly network = new Network();
  readonly journal = new Journal(join(this.folder.path, 'engines.jsonl'));
  controls: Part[] = [];
  pickers: Part[] = [];
  envoys: Part[] = [];
  agents: Part[] = [];
  gateways: Record<string, string> = {};
  databaseUrl = '';
  #postgres: Postgres | undefined;
  #redis: Redis | undefined;
  readonly #storePids = new Map<'postgres' | 'redis', number>();
  readonly #frozen = new Set<number>();
  readonly #reaper = new Reaper(nodes.map(({ id }) => join(this.folder.path, id)));
  #isStopping = false;

  get parts(): Part[] {
    return [...this.controls, ...this.agents, ...this.pickers, ...this.envoys];
  }

  async start(): Promise<void> {
    this.#postgres = await Postgres.start();
    this.#redis = await Redis.start();
    this.#noteStores();
    this.databaseUrl = await this.#postgres.createDatabase();
    const hosts = await prepareHosts({
      ...{ folder: this.folder.path, config: sharedConfig(this.journal), network: this.network },
      ...{ databaseUrl: this.databaseUrl, redisUrl: this.#redis.url, onChange: () => this.#tellReaper() },
    });
    Object.assign(this, hosts);
    await this.#startParts();
  }

  /** Undoes every fault: heals the network, thaws what is frozen and starts what is dead. */
  async mend(): Promise<void> {
    if (this.#isStopping) return;
    this.network.heal();
    this.thaw();
    if (!this.#storePids.has('postgres')) await this.#postgres?.restart();
    if (!this.#storePids.has('redis')) await this.#redis?.restart();
    if (this.#storePids.size < 2) this.#noteStores();
    await this.#startParts();
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    this.thaw();
    await Promise.all(this.parts.map((part) => part.stop('SIGKILL')));
    await Promise.all([this.#postgres?.stop(), this.#redis?.stop()]);
    this.network.close();
    await waitUntil('no engine is left', async () => {
      const engines = await this.engines();
      for (const { pid } of engines) signal(pid, 'SIGKILL');
      return engines.length === 0;
    });
    await this.#reaper.dismiss();
    this.folder.remove();
  }

  /** SIGSTOP leaves its sockets open, and the kernel goes on accepting its connections. */
  freeze(pid: number | undefined): void {
    if (!pid) throw new Error('the victim does not run');
    this.#frozen.add(pid);
    this.#tellReaper();
    signal(pid, 'SIGSTOP');
  }

  thaw(): void {
    for (const pid of this.#frozen) signal(pid, 'SIGCONT');
    this.#frozen.clear();
    this.#tellReaper();
  }

  async freezeStore(store: 'postgres' | 'redis'): Promise<void> {
    const pid = this.#storePids.get(store);
    this.freeze(pid);
    // PostgreSQL has a process for each connection.
    for (const child of await listProcesses()) if (child.parent === pid) this.freeze(child.pid);
  }

  async killStore(store: 'postgres' | 'redis'): Promise<void> {
    await (store === 'postgres' ? this.#postgres : this.#redis)?.kill();
    this.#storePids.delete(store);
    this.#tellReaper();
  }

  /** The answer of `redis-cli`. */
  askRedis(...words: string[]): string {
    return this.#redis?.call(...words) ?? '';
  }

  engines(): ReturnType<typeof enginesUnder> {
    return enginesUnder(this.folder.path);
  }

  /** Throws unless exactly one of these says that it leads. */
  async leader(among = this.controls): Promise<Part> {
    return theOne('leader', among, (control) => control.metric('llmgw_control_leader'));
  }

  /** Throws unless exactly one of these says that it coordinates the model. */
  coordinator(model: string, among = this.pickers): Promise<Part> {
    return theOne(`coordinator of ${model}`, among, (picker) => picker.metric('llmgw_coordinator', { model }));
  }

  /** Of the leader, unless another control is named. */
  async admin(control?: Part): Promise<Admin> {
    const { name, url } = control ?? (await this.leader());
    const access = await adminAccessFile(join(this.folder.path, name)).read();
    return new Admin({ admin: url, admin_token: access?.token ?? '' });
  }

  async fleet(control?: Part) {
    const fleet = await (await this.admin(control)).call('GET', '/fleet');
    return fleet as {
      frozen: string | null;
      nodes: { id: string; state: string }[];
      models: { name: string; state: string; note: string | null }[];
      replicas: ReplicaRow[];
    };
  }

  async #startParts(): Promise<void> {
    for (const stage of [this.controls, [...this.agents, ...this.pickers], this.envoys]) {
      if (!this.#isStopping) await Promise.all(stage.map((part) => part.start()));
    }
  }

  #noteStores(): void {
    this.#storePids.set('postgres', this.#postgres?.pid ?? NaN);
    this.#storePids.set('redis', this.#redis?.pid ?? NaN);
    this.#tellReaper();
  }

  #tellReaper(): void {
    this.#reaper.watch([...this.parts.flatMap(({ pid }) => pid ?? []), ...this.#storePids.values(), ...this.#frozen]);
  }
}

async function theOne(role: string, among: readonly Part[], claimOf: (part: Part) => Promise<number>): Promise<Part> {
  const claims = await Promise.all(among.map(claimOf));
  const found = among.filter((_, i) => claims[i] === 1);
  if (found.length !== 1) throw new Error(`${found.length} parts are the ${role}`);
  return found[0];
}

/** A process that has ended meanwhile needs no signal. */
function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (codeOf(error) !== 'ESRCH') throw error;
  }
}
