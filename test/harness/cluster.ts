import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { listProcesses } from '../../agent/supervisor/processes.js';
import { Admin } from './admin.js';
import { Gateway } from './gateway.js';
import { StreamReader } from './streams.js';

export interface ReplicaRow {
  id: string;
  model: string;
  state: string;
  fabric: string | null;
  nodes: string[];
  url: string;
  inflight: number;
}

const quick = {
  heartbeat: '1s',
  node_lost_after: '15s',
  restart_grace: '30s',
  min_ready: '300ms',
  backoff: '100ms',
  quarantine: '1s',
};

/** An entry of `models` for the simulated H100 nodes. */
export function simModel(name: string, replicas: number, profile: object = {}): object {
  return {
    name,
    scaling: { min: replicas },
    profiles: [{ name: 'p', engine: 'sim', gpu_class: 'h100-80g', ...profile }],
  };
}

/** The engines that agents under this folder have started, by replica and node. */
export async function enginesUnder(folder: string): Promise<{ pid: number; node: string; replica: string }[]> {
  return (await listProcesses()).flatMap(({ pid, marker }) => {
    const [replica = '', , node = ''] = marker?.split('/').reverse() ?? [];
    return marker?.startsWith(`${folder}/`) ? { pid, node, replica } : [];
  });
}

/** `llmgw up` with its six real agents. */
export class Cluster {
  readonly admin: Admin;

  constructor(readonly gateway: Gateway) {
    this.admin = new Admin(gateway.announced);
  }

  static async start(models: object[], flags: string[] = [], fleet: object = {}, router?: object): Promise<Cluster> {
    return new Cluster(
      await Gateway.start({ fleet: { ...quick, ...fleet }, router, models }, ['--nodes', 'simulated', ...flags]),
    );
  }

  replicas(model?: string): Promise<ReplicaRow[]> {
    return this.admin.call('GET', model === undefined ? '/replicas' : `/replicas?model=${model}`);
  }

  async stateOf(node: string): Promise<string> {
    return (await this.admin.call('GET', `/nodes/${node}`)).state;
  }

  engines(): ReturnType<typeof enginesUnder> {
    return enginesUnder(this.gateway.folder.path);
  }

  agentPid(node: string): number {
    const found = this.gateway.announced.processes.find((one) => one.node === node);
    return Number(this.gateway.logs({ msg: 'agent restarted', node }).at(-1)?.pid ?? found?.pid);
  }

  /** As a power cut would. */
  async killNode(node: string): Promise<void> {
    const engines = (await this.engines()).filter((engine) => engine.node === node);
    for (const pid of [this.agentPid(node), ...engines.map((engine) => engine.pid)]) process.kill(pid, 'SIGKILL');
  }

  /** One of the files from which a simulated node's hardware is discovered. */
  hardware(node: string, name: string): string {
    return join(this.gateway.folder.path, 'nodes', node, 'hardware', name);
  }

  /** Holds an engine's streams where they are, or lets them go on. */
  async stall({ url }: ReplicaRow, stall = true): Promise<void> {
    await fetch(`${url}/sim/faults`, { method: 'PUT', body: JSON.stringify({ stall }) });
  }

  /** Lets this much of control's time pass, as a node's heartbeats show it. */
  async heartbeats(node: string, forMs: number): Promise<void> {
    const heardAtMs = async (): Promise<number> =>
      Date.parse((await this.admin.call('GET', `/nodes/${node}`)).heard_at);
    const fromMs = await heardAtMs();
    await expect.poll(heardAtMs, { interval: 200 }).toBeGreaterThan(fromMs + forMs);
  }

  /** What its engine was told to ask for. */
  engineKey(node: string, replica = ''): string {
    const folder = join(this.gateway.folder.path, 'nodes', node, 'shards');
    return JSON.parse(
      readFileSync(join(folder, readdirSync(folder).find((name) => name.startsWith(replica)) ?? ''), 'utf8'),
    ).spec.apiKey;
  }

  apply(...models: object[]): ReturnType<Admin['ctl']> {
    const file = join(this.gateway.folder.path, 'models.yaml');
    writeFileSync(file, stringify({ models }));
    return this.admin.ctl('apply', '-f', file);
  }

  /** Waits until the model's replicas are all as wanted and pass the test. */
  async settled(model: string, test: (replica: ReplicaRow) => boolean = () => true): Promise<ReplicaRow[]> {
    const isSettled = async (): Promise<boolean> => {
      const { models, replicas } = await this.admin.call('GET', '/fleet');
      const own = replicas.filter((one: ReplicaRow) => one.model === model);
      return models.find((one: { name: string }) => one.name === model).state === 'complete' && own.every(test);
    };
    await expect.poll(isSettled, { timeout: 60_000, interval: 100 }).toBe(true);
    return this.replicas(model);
  }

  /** A stream that has begun on this replica, and lasts for `tokens`. */
  async hold({ id, model }: ReplicaRow, tokens: number): Promise<StreamReader> {
    const sending = { headers: { 'x-llmgw-replica': id } };
    return new StreamReader(await this.gateway.chat({ model, stream: true, max_tokens: tokens }, sending)).readEvents(
      2,
    );
  }

  stop(): Promise<void> {
    return this.gateway.stop();
  }
}

interface Outcome {
  readonly requestId: string | null;
  readonly replica: string | null;
  readonly status: number;
  readonly isWhole: boolean;
}

/** Clients that each stream one reply after another, up to a bound. */
export class Traffic {
  readonly outcomes: Outcome[] = [];
  readonly #clients: Promise<void>[];
  #isStopping = false;

  constructor(gateway: Gateway, models: readonly string[], clients = 6, fields: object = {}) {
    onTestFinished(() => void (this.#isStopping = true));
    this.#clients = Array.from({ length: clients }, async (_, client) => {
      for (let i = 0; i < 2000 && !this.#isStopping; i++) {
        const body = { model: models[client % models.length], messages: [{ role: 'user', content: `${client} ${i}` }] };
        const response = await gateway
          .chat({ ...body, ...fields, stream: true, max_tokens: 10 + 7 * client })
          .catch(() => Response.error());
        const text = await response.text().catch(() => '');
        this.outcomes.push({
          requestId: response.headers.get('x-request-id'),
          replica: response.headers.get('x-llmgw-replica'),
          status: response.status,
          isWhole: text.endsWith('data: [DONE]\n\n'),
        });
      }
    });
  }

  /** Goes on for a few more replies, and returns those that failed. */
  async stop(): Promise<Outcome[]> {
    const enough = this.outcomes.length + 2 * this.#clients.length;
    if (!this.#isStopping) await expect.poll(() => this.outcomes.length).toBeGreaterThan(enough);
    this.#isStopping = true;
    await Promise.all(this.#clients);
    return this.outcomes.filter(({ isWhole }) => !isWhole);
  }
}
