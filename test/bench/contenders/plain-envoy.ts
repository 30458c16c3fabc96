import { type Address, addressOfUrl, formatAddress } from '../../../common/address.js';
import { freeAddress } from '../../../deploy/local/ports.js';
import { circuitBreakers } from '../../../envoy/clusters.js';
import { extension, type JsonObject, socketAddress, typed } from '../../../envoy/config-parts.js';
import { Command } from '../../harness/command.js';
import { type Contender, envoyFlags, model, untilServing } from './contender.js';

/** The gateway's own Envoy binary as a round-robin proxy, with no keys, no metering and no log. */
export const plainEnvoy: Contender = {
  name: 'plain Envoy',
  async start({ engineUrls, envoy }) {
    const address = await freeAddress();
    const url = `http://${formatAddress(address)}`;
    const bootstrap = { static_resources: { listeners: [listener(address)], clusters: [cluster(engineUrls)] } };
    const command = new Command(envoy, envoyFlags(JSON.stringify(bootstrap)));
    return untilServing([command], {
      target: { urls: [url], model },
      pids: { envoy: command.pid },
      stop: async () => void (await command.stop()),
    });
  },
};

function listener(address: Address): JsonObject {
  const route = { match: { prefix: '/' }, route: { cluster: 'engines', timeout: '0s' } };
  const http = extension('http', 'filters.network.http_connection_manager.v3.HttpConnectionManager', {
    stat_prefix: 'plain',
    route_config: { virtual_hosts: [{ name: 'all', domains: ['*'], routes: [route] }] },
    http_filters: [extension('router', 'filters.http.router.v3.Router')],
  });
  return { address: socketAddress(address), filter_chains: [{ filters: [http] }] };
}

function cluster(engineUrls: readonly string[]): JsonObject {
  const options = 'upstreams.http.v3.HttpProtocolOptions';
  const endpoints = engineUrls.map((url) => ({ endpoint: { address: socketAddress(addressOfUrl(url)) } }));
  return {
    name: 'engines',
    lb_policy: 'ROUND_ROBIN',
    circuit_breakers: circuitBreakers,
    load_assignment: { cluster_name: 'engines', endpoints: [{ lb_endpoints: endpoints }] },
    typed_extension_protocol_options: {
      [`envoy.extensions.${options}`]: typed(options, {
        // As in the gateway: a request must not meet an engine that is closing an idle connection.
        common_http_protocol_options: { idle_timeout: '4s' },
        explicit_http_config: { http_protocol_options: {} },
      }),
    },
  };
}
