import { isIP } from 'node:net';
import { type Address, locally } from '../common/address.js';
import type { Config, MutualTls } from '../common/config/schema.js';
import {
  destination,
  engineCluster,
  pickerHealthCheckMs,
  providerCluster,
  traceHeaders,
} from '../common/envoy-contract.js';
import { certificate, extension, type JsonObject, seconds, socketAddress, typed } from './config-parts.js';

// Envoy's defaults stop at 1,024 requests and 3 retries. The bounds that count are on connections and on the heap.
const unbounded = 1_000_000_000;
export const circuitBreakers: JsonObject = {
  thresholds: [
    { max_connections: unbounded, max_pending_requests: unbounded, max_requests: unbounded, max_retries: unbounded },
  ],
};

export function enginesCluster({ gateway }: Config): JsonObject {
  return {
    name: engineCluster,
    type: 'EDS',
    eds_cluster_config: { eds_config: { ads: {}, resource_api_version: 'V3', initial_fetch_timeout: '3s' } },
    connect_timeout: seconds(gateway.timeouts.connect.ms),
    per_connection_buffer_limit_bytes: 64 * 1024,
    circuit_breakers: circuitBreakers,
    typed_extension_protocol_options: protocolOptions({
      // Engines close an idle connection after 5 s. Closing it first keeps a request from meeting that close.
      common_http_protocol_options: { idle_timeout: '4s' },
      explicit_http_config: { http_protocol_options: {} },
    }),
    load_balancing_policy: policy('picked-hosts', 'override_host.v3.OverrideHost', {
      override_host_sources: [{ metadata: { key: destination.namespace, path: [{ key: destination.key }] } }],
      // A fallback is required, and an ordinary one would send the request to any engine of any model once the picker's
      // list runs out. This one looks for a subset that no host is in.
      fallback_policy: policy('no-host', 'subset.v3.Subset', {
        fallback_policy: 'NO_FALLBACK',
        subset_selectors: [{ keys: ['never-set'] }],
        subset_lb_policy: policy('unused', 'round_robin.v3.RoundRobin'),
      }),
    }),
  };
}

/** The picker sets each request's host, and the provider's certificate must be for that name. */
export function providersCluster(config: Config, trustedCa: string): JsonObject {
  return {
    ...enginesCluster(config),
    name: providerCluster,
    typed_extension_protocol_options: protocolOptions({
      common_http_protocol_options: { idle_timeout: '4s' },
      upstream_http_protocol_options: { auto_sni: true, auto_san_validation: true },
      explicit_http_config: { http_protocol_options: {} },
      // A trace is the installation's own affair. Only here, after the router, can the headers that Envoy adds be removed.
      http_filters: [
        extension('no-trace', 'filters.http.header_mutation.v3.HeaderMutation', {
          mutations: { request_mutations: traceHeaders.map((remove) => ({ remove })) },
        }),
        extension('codec', 'filters.http.upstream_codec.v3.UpstreamCodec'),
      ],
    }),
    transport_socket: upstreamTls(
      {
        tls_params: { tls_maximum_protocol_version: 'TLSv1_3' },
        validation_context: { trusted_ca: { filename: trustedCa } },
      },
      // A resumed session is not checked again, and may have been another provider's.
      { max_session_keys: 0 },
    ),
  };
}

/** Each address that a name has is a host. */
const byName = extension('envoy.cluster.dns', 'clusters.dns.v3.DnsCluster', {
  dns_lookup_family: 'V4_PREFERRED',
  dns_refresh_rate: '2s',
  // The system's resolver, as pickers use. Envoy's own takes only the first of a name's lines in /etc/hosts.
  typed_dns_resolver_config: extension('system', 'network.dns_resolver.getaddrinfo.v3.GetAddrInfoDnsResolverConfig'),
});

export function clusterOf(name: string, addresses: readonly Address[]): JsonObject {
  return {
    name,
    ...(addresses.every(({ host }) => isIP(host) !== 0) ? { type: 'STATIC' } : { cluster_type: byName }),
    connect_timeout: '1s',
    load_assignment: {
      cluster_name: name,
      endpoints: [{ lb_endpoints: addresses.map((address) => ({ endpoint: { address: socketAddress(address) } })) }],
    },
  };
}

export function pickersCluster(name: string, { envoy, picker }: Config): JsonObject {
  const pickers = envoy.pickers ?? [locally(picker.listen)];
  return {
    ...clusterOf(name, pickers),
    circuit_breakers: circuitBreakers,
    common_lb_config: {
      // A busy picker can miss a check. When none looks healthy, trying them anyway beats refusing everyone.
      healthy_panic_threshold: { value: 1 },
      // By default Envoy's workers hear of a change in health up to a second late.
      update_merge_window: '0s',
    },
    health_checks: [
      {
        grpc_health_check: {},
        timeout: '2s',
        interval: seconds(pickerHealthCheckMs),
        no_traffic_healthy_interval: seconds(pickerHealthCheckMs),
        // After a check has failed, the next comes sooner.
        unhealthy_interval: seconds(pickerHealthCheckMs / 2),
        no_traffic_interval: seconds(pickerHealthCheckMs / 2),
        unhealthy_threshold: 2,
        healthy_threshold: 1,
      },
    ],
    typed_extension_protocol_options: protocolOptions({
      // The only way to notice a frozen picker on a connection that is open, and to move the access log off it.
      explicit_http_config: { http2_protocol_options: { connection_keepalive: { interval: '1s', timeout: '3s' } } },
    }),
    transport_socket: envoy.tls && pickerTls(envoy.tls, pickers),
  };
}

function pickerTls(files: MutualTls, pickers: readonly Address[]): JsonObject {
  return upstreamTls({
    alpn_protocols: ['h2'],
    tls_certificates: [certificate(files)],
    validation_context: trustIn(files.ca, pickers),
  });
}

export function upstreamTls(common: JsonObject, fields?: JsonObject): JsonObject {
  return extension('tls', 'transport_sockets.tls.v3.UpstreamTlsContext', { common_tls_context: common, ...fields });
}

export function trustIn(ca: string, servers: readonly Address[]): JsonObject {
  return {
    trusted_ca: { filename: ca },
    match_typed_subject_alt_names: servers.map(({ host }) => ({
      san_type: isIP(host) === 0 ? 'DNS' : 'IP_ADDRESS',
      matcher: { exact: host },
    })),
  };
}

export function protocolOptions(options: JsonObject): JsonObject {
  const type = 'upstreams.http.v3.HttpProtocolOptions';
  return { [`envoy.extensions.${type}`]: typed(type, options) };
}

function policy(name: string, type: string, fields?: JsonObject): JsonObject {
  return { policies: [{ typed_extension_config: extension(name, `load_balancing_policies.${type}`, fields) }] };
}
