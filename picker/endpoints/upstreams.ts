import { isIpAndPort } from '../../common/address.js';
import { providerCluster } from '../../common/envoy-contract.js';

/** The `ip:port` of engines and providers, each with its cluster in Envoy. */
export type Upstreams = Readonly<Record<string, string>>;

/**
 * An address that is claimed for both clusters is a provider's, so that its key cannot leave in the clear.
 * Anything but an `ip:port` is left out, since Envoy would reject the whole list.
 */
export function upstreamsOf(claims: Iterable<readonly [address: string, cluster: string]>): Upstreams {
  const clusters = new Map<string, string>();
  for (const [address, cluster] of claims)
    if (isIpAndPort(address) && clusters.get(address) !== providerCluster) clusters.set(address, cluster);
  return Object.fromEntries(clusters);
}
