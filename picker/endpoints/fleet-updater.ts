import { addressOfUrl, formatAddress } from '../../common/address.js';
import { engineCluster, providerCluster } from '../../common/envoy-contract.js';
import { codeOf } from '../../common/errors.js';
import type { Logger } from '../../common/logging.js';
import { Serial } from '../../common/serial.js';
import { addressesOf } from './addresses-of.js';
import type { Fleet } from './fleet.js';
import type { Snapshot } from './snapshot.js';
import { type Upstreams, upstreamsOf } from './upstreams.js';

const refreshMs = 5000;
const lookupLimitMs = 2000;

/**
 * Changes the fleet in an order that never picks an address Envoy does not know: publish old and new together, wait for
 * Envoy, then swap. Old addresses go at a later refresh, once their requests have ended.
 */
export class FleetUpdater {
  /** By URL. The first of each is the one in use. */
  #found = new Map<string, readonly string[]>();
  readonly #unresolved = new Set<string>();
  readonly #updates = new Serial();

  constructor(
    private readonly fleet: Fleet,
    /** Resolves once the Envoys can route to these. */
    private readonly publish: (upstreams: Upstreams) => Promise<void>,
    private readonly log: Logger,
  ) {}

  /** Without an argument it keeps the snapshot, and only follows changes in DNS. */
  update(snapshot?: Snapshot): Promise<void> {
    return this.#updates.run(() => this.#apply(snapshot ?? this.fleet.snapshot));
  }

  keepFresh(): void {
    setTimeout(() => void this.update().then(() => this.keepFresh()), refreshMs).unref();
  }

  async #apply(snapshot: Snapshot): Promise<void> {
    const urls = [...new Set([...snapshot.endpoints.map(({ url }) => url), ...snapshot.upcomingUrls])];
    this.#found = new Map(await Promise.all(urls.map(async (url) => [url, await this.#resolve(url)] as const)));

    const inUse = [...this.fleet.replicas, ...this.fleet.retired].flatMap(({ endpoint, address }) =>
      address === undefined ? [] : [[endpoint.url, address] as const],
    );
    // A picker that this one cannot reach may be using any of a name's addresses.
    const found = [...this.#found].flatMap(([url, all]) => all.map((address) => [url, address] as const));
    await this.publish(upstreamsOf([...inUse, ...found].map(([url, address]) => [address, clusterOf(url)])));
    const chosen = [...this.#found].flatMap(([url, [first]]) => (first === undefined ? [] : [[url, first] as const]));
    this.fleet.adopt(snapshot, new Map(chosen));
  }

  /** While DNS fails or hangs, an engine keeps the addresses that it had. */
  async #resolve(url: string): Promise<readonly string[]> {
    const earlier = this.#found.get(url) ?? [];
    const { host, port } = addressOfUrl(url);
    let timer: NodeJS.Timeout | undefined;
    try {
      const timeout = new Promise<never>((_, reject) => (timer = setTimeout(reject, lookupLimitMs)));
      const found = await Promise.race([addressesOf(host), timeout]);
      const addresses = found.map((ip) => formatAddress({ host: ip, port }));
      this.#unresolved.delete(url);
      return addresses.toSorted((a, b) => Number(b === earlier[0]) - Number(a === earlier[0]));
    } catch (error) {
      if (!this.#unresolved.has(url)) {
        this.log.warn({ url, cause: codeOf(error) ?? 'timeout' }, "cannot resolve an engine's host name");
      }
      this.#unresolved.add(url);
      return earlier;
    } finally {
      clearTimeout(timer);
    }
  }
}

function clusterOf(url: string): string {
  return url.startsWith('https:') ? providerCluster : engineCluster;
}
