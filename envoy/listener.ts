import { readFileSync } from 'node:fs';
import type { Address } from '../common/address.js';
import { maxQueueTtlMs } from '../common/config/admission-schema.js';
import type { Config } from '../common/config/schema.js';
import { destination, pickerNamespace, pickerReplyMs, queueGraceMs } from '../common/envoy-contract.js';
import { packagePath } from '../common/package.js';
import {
  anyPickerIn,
  certificate,
  extension,
  flushMs,
  httpConnections,
  type JsonObject,
  metadataMatcher,
  pickerCluster,
  routerFilter,
  seconds,
  socketAddress,
} from './config-parts.js';
import { localReplies } from './local-replies.js';
import { routeTable } from './routes.js';
import { tracingFields } from './tracing.js';

export const statPrefix = 'gateway';

const longestQueueMs = maxQueueTtlMs + queueGraceMs;

export function gatewayListener(config: Config): JsonObject {
  return publicListener('gateway', config.listen, config, httpManager(config));
}

export function publicListener(
  name: string,
  address: Address,
  { gateway: { tls } }: Config,
  manager: JsonObject,
): JsonObject {
  return {
    name,
    address: socketAddress(address),
    // With port reuse, a second gateway would start without complaint and take half the connections.
    enable_reuse_port: false,
    per_connection_buffer_limit_bytes: 32 * 1024,
    filter_chains: [
      {
        filters: [httpConnections(manager)],
        transport_socket_connect_timeout: tls && '10s',
        transport_socket:
          tls &&
          extension('tls', 'transport_sockets.tls.v3.DownstreamTlsContext', {
            common_tls_context: { alpn_protocols: ['h2', 'http/1.1'], tls_certificates: [certificate(tls)] },
          }),
      },
    ],
  };
}

function httpManager(config: Config): JsonObject {
  const { timeouts, cors } = config.gateway;
  const beforeDispatchMs = timeouts.upload.ms + longestQueueMs;
  return {
    stat_prefix: statPrefix,
    server_name: 'llmgw',
    // Marks every client as external, so Envoy replaces its request id and drops its retry and timeout headers.
    use_remote_address: true,
    always_set_request_id_in_response: true,
    normalize_path: true,
    merge_slashes: true,
    max_request_headers_kb: 60,
    request_headers_timeout: seconds(timeouts.upload.ms),
    // A reply that is not streamed is silent until its end. The routes hold the limits that bite.
    stream_idle_timeout: seconds(beforeDispatchMs + timeouts.total.ms),
    // Before it closes a connection, Envoy waits this long for a write to succeed, and then drops the rest of the reply. The default
    // of 1 s is too short for a busy Envoy or a slow reader. The price is that a client sees a broken stream end this much later.
    delayed_close_timeout: '5s',
    // nginx speaks HTTP/1.0 to its upstreams unless told otherwise.
    http_protocol_options: { accept_http_10: true, default_host_for_http_10: 'llmgw' },
    http2_protocol_options: {
      max_concurrent_streams: 1024,
      initial_stream_window_size: 256 * 1024,
      initial_connection_window_size: 4 * 2 ** 20,
    },
    route_config: routeTable(config),
    // Replies pass these from last to first. The meter must see a reply after the picker has let its headers go: if it
    // edits a chunk while they are held, Envoy gives them that chunk's length and the stream ends there.
    http_filters: [
      ...(cors.allow_origins.length > 0 ? [extension('cors', 'filters.http.cors.v3.Cors')] : []),
      extension('meter', 'filters.http.lua.v3.Lua', {
        default_source_code: { inline_string: meterScript() },
      }),
      // Routes turn it on. It would hold back the reply to a request that is not valid HTTP, and that reply be lost.
      { ...pickerFilter(config), disabled: true },
      guardFilter,
      routerFilter,
    ],
    local_reply_config: localReplies(config),
    access_log: [accessLog],
    ...tracingFields(config),
  };
}

function meterScript(): string {
  const parts = ['report', 'json', 'failure', 'chat-stream', 'named-stream', 'whole', 'provider', 'main'];
  return parts.map((part) => readFileSync(packagePath(`envoy/meter/${part}.lua`), 'utf8')).join('\n');
}

function pickerFilter(config: Config): JsonObject {
  return extension('picker', 'filters.http.ext_proc.v3.ExternalProcessor', {
    grpc_service: anyPickerIn(pickerCluster),
    // A picker's death must spare the streams that it has dispatched. The guard stops the requests that it has not.
    failure_mode_allow: true,
    message_timeout: seconds(pickerReplyMs(config.gateway.max_body_size.bytes)),
    max_message_timeout: seconds(longestQueueMs),
    allow_mode_override: true,
    // A provider's request needs the provider's host.
    mutation_rules: { allow_envoy: true, allow_all_routing: true },
    processing_mode: {
      request_header_mode: 'SEND',
      request_body_mode: 'BUFFERED',
      response_header_mode: 'SEND',
      response_body_mode: 'NONE',
      // Waiting for trailers keeps the picker's stream, and so its lease, open until the reply ends.
      response_trailer_mode: 'SEND',
    },
    response_attributes: ['upstream.address', 'upstream.request_attempt_count', 'response.code_details'],
    metadata_options: { receiving_namespaces: { untyped: [destination.namespace, pickerNamespace] } },
  });
}

/** Refuses whatever no picker has approved. Only a picker can write metadata; a client cannot. */
const guardFilter = extension('guard', 'filters.http.rbac.v3.RBAC', {
  rules: {
    action: 'ALLOW',
    policies: {
      picked: {
        permissions: [{ any: true }],
        principals: [
          {
            sourced_metadata: {
              metadata_matcher: metadataMatcher(destination.namespace, destination.key, { present_match: true }),
            },
          },
        ],
      },
    },
  },
});

const accessLog = extension('settlement', 'access_loggers.grpc.v3.HttpGrpcAccessLogConfig', {
  common_config: {
    log_name: 'llmgw',
    transport_api_version: 'V3',
    grpc_service: anyPickerIn(pickerCluster),
    buffer_flush_interval: seconds(flushMs),
    buffer_size_bytes: 2 ** 20,
  },
});
