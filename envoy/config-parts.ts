// The small shapes that recur throughout Envoy's config.
import type { Address } from '../common/address.js';

type Json = string | number | boolean | null | undefined | readonly Json[] | JsonObject;

export interface JsonObject {
  readonly [key: string]: Json;
}

export const pickerCluster = 'pickers';

/** The same pickers, over other connections. */
export const largeBodyCluster = 'pickers-large';

/** How long Envoy may hold an entry of its log, or a span, before it sends it. */
export const flushMs = 100;

export function typed(type: string, fields: JsonObject = {}): JsonObject {
  return { '@type': `type.googleapis.com/envoy.extensions.${type}`, ...fields };
}

export function extension(name: string, type: string, fields: JsonObject = {}): JsonObject {
  return { name, typed_config: typed(type, fields) };
}

export function httpConnections(manager: JsonObject): JsonObject {
  return extension('http', 'filters.network.http_connection_manager.v3.HttpConnectionManager', manager);
}

export const routerFilter = extension('router', 'filters.http.router.v3.Router', { suppress_envoy_headers: true });

export function seconds(ms: number): string {
  return `${ms / 1000}s`;
}

export function socketAddress({ host, port }: Address): JsonObject {
  return { socket_address: { address: host, port_value: port, ipv4_compat: host === '::' || undefined } };
}

export function metadataMatcher(namespace: string, key: string, value: JsonObject): JsonObject {
  return { filter: namespace, path: [{ key }], value };
}

export function certificate({ cert, key }: { readonly cert: string; readonly key: string }): JsonObject {
  return { certificate_chain: { filename: cert }, private_key: { filename: key } };
}

export function anyPickerIn(cluster: string): JsonObject {
  return {
    envoy_grpc: { cluster_name: cluster },
    retry_policy: {
      num_retries: 2,
      retry_on: 'connect-failure,reset,refused-stream,unavailable,5xx',
      retry_back_off: { base_interval: '0.005s' },
      // Until its health check fails, a dead picker still gets its turns, and a retry must not land on it again.
      retry_host_predicate: [extension('other-picker', 'retry.host.previous_hosts.v3.PreviousHostsPredicate')],
      host_selection_retry_max_attempts: 5,
    },
  };
}
