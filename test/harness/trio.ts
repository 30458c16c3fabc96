import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { formatAddress } from '../../common/address.js';
import { parseConfig } from '../../common/config/load.js';
import { sum } from '../../common/sum.js';
import { freeAddress } from '../../deploy/local/ports.js';
import { EnvoyAdmin } from '../../envoy/admin.js';
import { findEnvoy } from '../../envoy/binary.js';
import { renderBootstrap } from '../../envoy/bootstrap.js';
import { largeBodyCluster, pickerCluster } from '../../envoy/config-parts.js';
import { Command } from './command.js';
import { type Announcement, Gateway, sumOfSeries } from './gateway.js';
import { Postgres } from './postgres.js';
import { Redis } from './redis.js';

type Labels = Record<string, string>;

/** Real Redis and PostgreSQL, for any number of gateways. */
export class Stores {
  private constructor(
    private readonly redis: Redis,
    private readonly postgres: Postgres,
  ) {}

  static async start(): Promise<Stores> {
    return new Stores(...(await Promise.all([Redis.start(), Postgres.start()])));
  }

  get pids(): number[] {
    return [this.redis.pid, this.postgres.pid];
  }

  async flagsFor(pickers: number): Promise<string[]> {
    return ['--pickers', `${pickers}`, '--redis', this.redis.url, '--database', await this.postgres.createDatabase()];
  }

  async stop(): Promise<void> {
    await Promise.all([this.redis.stop(), this.postgres.stop()]);
  }
}

/** Starts an Envoy that knows only these pickers, and returns it with its URL. */
export async function startEnvoy(folder: string, envoy: object): Promise<{ url: string; command: Command }> {
  const [listen, admin] = [formatAddress(await freeAddress()), await freeAddress()];
  const models = [{ name: 'unused', endpoints: [{ url: 'http://127.0.0.1:1' }] }];
  const written = { listen, envoy: { ...envoy, admin_listen: formatAddress(admin) }, models };
  const picker = 'tls' in envoy ? { tls: envoy.tls } : {};
  const file = join(folder, `envoy-${admin.port}.yaml`);
  writeFileSync(file, renderBootstrap(parseConfig('config', JSON.stringify({ ...written, picker })).config));
  const flags = ['-c', file, '--disable-hot-restart', '--concurrency', '1', '--log-level', 'warn'];
  const command = new Command(await findEnvoy(console.error), flags);
  await command.until(() => new EnvoyAdmin(admin).isReady());
  return { url: `http://${listen}`, command };
}

/** `llmgw up --pickers 3`. */
export class Trio {
  readonly pickers: Announcement['processes'];
  readonly envoys: Command[] = [];

  constructor(readonly gateway: Gateway) {
    this.pickers = gateway.announced.processes.filter(({ role }) => role === 'picker');
  }

  static async start(stores: Stores, config: object, flags: string[] = []): Promise<Trio> {
    const trio = new Trio(await Gateway.start(config, [...(await stores.flagsFor(3)), ...flags]));
    await trio.whole();
    return trio;
  }

  /** Gives each picker an Envoy of its own too, so that a test can choose the picker. Returns their URLs. */
  addEnvoys(): Promise<string[]> {
    return Promise.all(
      this.pickers.map(async ({ listen }) => {
        const { url, command } = await startEnvoy(this.gateway.folder.path, { pickers: [listen] });
        this.envoys.push(command);
        return url;
      }),
    );
  }

  /** NaN while it does not answer. */
  async metricOf(index: number, name: string, labels?: Labels): Promise<number> {
    const text = await fetch(this.pickers[index].metrics ?? '', { signal: AbortSignal.timeout(5000) })
      .then((response) => response.text())
      .catch(() => undefined);
    return text === undefined ? NaN : sumOfSeries(text, name, labels);
  }

  each(name: string, labels?: Labels, among = [0, 1, 2]): Promise<number[]> {
    return Promise.all(among.map((index) => this.metricOf(index, name, labels)));
  }

  async total(name: string, labels?: Labels, among?: number[]): Promise<number> {
    return sum(await this.each(name, labels, among));
  }

  async coordinator(model = 'm'): Promise<number> {
    await this.whole();
    return (await this.each('llmgw_coordinator', { model })).indexOf(1);
  }

  pidOf(index: number): number {
    const { name, pid } = this.pickers[index];
    return Number(this.gateway.logs({ msg: 'picker restarted', name }).at(-1)?.pid ?? pid);
  }

  /** Signals a picker, and waits until its successor is at work. */
  async restart(index: number, signal: NodeJS.Signals): Promise<void> {
    const pid = this.pidOf(index);
    process.kill(pid, signal);
    await this.gateway.command.until(() => this.pidOf(index) !== pid);
    await this.whole();
  }

  /** Waits until each works with both of the others, and Envoy with all three. */
  async whole(): Promise<void> {
    await this.gateway.command.until(
      async () =>
        (await this.gateway.envoyStat(`cluster.${pickerCluster}.membership_healthy`)) === 3 &&
        (await this.gateway.envoyStat(`cluster.${largeBodyCluster}.membership_healthy`)) === 3 &&
        (await this.total('llmgw_peers')) === 9,
    );
  }

  async stop(): Promise<void> {
    await Promise.all(this.envoys.map((envoy) => envoy.stop('SIGKILL')));
    await this.gateway.stop();
  }
}
