import { until } from '../../common/until.js';
import { freeAddress } from '../../deploy/local/ports.js';
import { Redis, type RedisSettings } from './redis.js';

type Shared = Pick<RedisSettings, 'program' | 'password' | 'tls'>;

async function waitFor(what: string, condition: () => boolean): Promise<void> {
  if (!(await until(condition, 50_000, 100))) throw new Error(`gave up waiting until ${what}`);
}

function urlOf(kind: string, { password, tls }: Shared, seeds: readonly Redis[]): string {
  const login = password ? `:${encodeURIComponent(password)}@` : '';
  return `redis${tls ? 's' : ''}+${kind}://${login}${seeds.map(({ address }) => address).join(',')}`;
}

const isInStep = (replica: Redis): boolean => replica.call('info', 'replication').includes('master_link_status:up');

/**
 * A master, its replica and two sentinels. On a busy machine they would take a slow master for a dead one, and fail over in the
 * middle of a test, so they have patience until `failOver`.
 */
export class RedisSentinels {
  private constructor(
    readonly master: Redis,
    readonly replica: Redis,
    readonly sentinels: readonly Redis[],
    readonly url: string,
  ) {}

  static async start(settings: Shared = {}, sentinelPassword?: string): Promise<RedisSentinels> {
    const master = await Redis.start(settings);
    const replica = await Redis.start({ ...settings, lines: [`replicaof 127.0.0.1 ${master.port}`] });
    await waitFor('the replica is in step', () => isInStep(replica));
    const lines = [
      `sentinel monitor main 127.0.0.1 ${master.port} 1`,
      'sentinel down-after-milliseconds main 600000',
      ...(settings.password ? [`sentinel auth-pass main "${settings.password}"`] : []),
    ];
    const sentinels = await Promise.all(
      [0, 1].map(() => Redis.start({ ...settings, password: sentinelPassword, isSentinel: true, lines })),
    );
    const query = sentinelPassword ? `?sentinel_password=${encodeURIComponent(sentinelPassword)}` : '';
    return new RedisSentinels(master, replica, sentinels, `${urlOf('sentinel', settings, sentinels)}/main${query}`);
  }

  /** A sentinel learns of replicas from the master, so this must come before the master's end. */
  async knowReplica(): Promise<void> {
    const knows = (sentinel: Redis) => /master-link-status\nok/.test(sentinel.call('sentinel', 'replicas', 'main'));
    await waitFor('the sentinels know the replica', () => this.sentinels.every(knows));
  }

  /** Has the last sentinel promote the replica. */
  async failOver(): Promise<void> {
    const sentinel = this.sentinels.at(-1) as Redis;
    await waitFor('the replica is the master', () => {
      if (sentinel.call('sentinel', 'get-master-addr-by-name', 'main').endsWith(`\n${this.replica.port}`)) return true;
      sentinel.call('sentinel', 'failover', 'main');
      return false;
    });
  }

  async stop(): Promise<void> {
    await Promise.all([this.master, this.replica, ...this.sentinels].map((server) => server.stop()));
  }
}

const slots = 16_384;

/** Three masters. As with the sentinels, a failover happens only when a test asks for it. */
export class RedisCluster {
  readonly nodes: Redis[] = [];
  url = '';

  private constructor(private readonly settings: Shared) {}

  static async start(settings: Shared = {}): Promise<RedisCluster> {
    const cluster = new RedisCluster(settings);
    for (let i = 0; i < 3; i++) {
      const range = [i, i + 1].map((edge) => Math.floor((edge * slots) / 3));
      await cluster.#add((node) => {
        node.call('cluster', 'set-config-epoch', `${i + 1}`);
        node.call('cluster', 'addslotsrange', `${range[0]}`, `${range[1] - 1}`);
      });
    }
    await cluster.#agree();
    cluster.url = urlOf('cluster', settings, cluster.nodes);
    return cluster;
  }

  slotOf(tag: string): string {
    return this.nodes[0].call('cluster', 'keyslot', tag);
  }

  /** As it was at the start. */
  masterOf(tag: string): Redis {
    return this.nodes[[1, 2, 3].findIndex((edge) => Number(this.slotOf(tag)) < Math.floor((edge * slots) / 3))];
  }

  async addReplica(master: Redis): Promise<Redis> {
    const replica = await this.#add();
    await this.#agree();
    const id = master.call('cluster', 'myid');
    await waitFor('the replica follows', () => replica.call('cluster', 'replicate', id) === 'OK');
    await waitFor('the replica is in step', () => isInStep(replica));
    return replica;
  }

  async stop(): Promise<void> {
    await Promise.all(this.nodes.map((node) => node.stop()));
  }

  async #add(prepare?: (node: Redis) => void): Promise<Redis> {
    // The usual port of the bus, 10,000 higher, may be taken.
    const bus = (await freeAddress()).port;
    const lines = ['cluster-enabled yes', `cluster-port ${bus}`];
    const node = await Redis.start({ ...this.settings, lines });
    prepare?.(node);
    for (const other of this.nodes) other.call('cluster', 'meet', '127.0.0.1', `${node.port}`, `${bus}`);
    this.nodes.push(node);
    return node;
  }

  /** The nodes get their patience last, because Valkey may wait a twentieth of it to redial a link that dropped as they met. */
  async #agree(): Promise<void> {
    const isSettled = (node: Redis) =>
      node.call('cluster', 'info').includes('cluster_state:ok') &&
      node.call('cluster', 'nodes').match(/^\w+ \S+ (myself,)?(master|slave) .* connected/gm)?.length ===
        this.nodes.length;
    await waitFor('the nodes know each other', () => this.nodes.every(isSettled));
    for (const node of this.nodes) node.call('config', 'set', 'cluster-node-timeout', '600000');
  }
}
