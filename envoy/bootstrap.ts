import { stringify } from 'yaml';
import type { Config } from '../common/config/schema.js';
import { enginesCluster, pickersCluster, providersCluster } from './clusters.js';
import { extension, type JsonObject, largeBodyCluster, pickerCluster, seconds, socketAddress } from './config-parts.js';
import { gatewayListener } from './listener.js';
import { adminCluster, metricsListener, metricsRuntime } from './metrics.js';
import { controlsCluster, portalListener } from './portal.js';
import { collectorCluster, tracerRuntime } from './tracing.js';

/** Envoy's whole config. It names no engine and no key: those come from the picker, and change without a restart. */
export function renderBootstrap(config: Config): string {
  if (config.picker.drop_in.enabled)
    throw new Error('`picker.drop_in` is for an Envoy of your own; remove it, or run llmgw-picker by itself');
  const { provider_ca, portal_listen, metrics_listen } = config.envoy;
  const { endpoint: collector, tls: collectorTls } = config.tracing;
  const bootstrap: JsonObject = {
    node: { id: 'llmgw-envoy', cluster: 'llmgw' },
    admin: { address: socketAddress(config.envoy.admin_listen), ignore_global_conn_limit: true },
    layered_runtime: {
      layers: [
        {
          name: 'llmgw',
          static_layer: {
            // Without this Envoy resets every ext_proc stream, and Node answers each thousand resets with GOAWAY.
            'envoy.reloadable_features.ext_proc_graceful_grpc_close': true,
            ...(metrics_listen && metricsRuntime),
            ...(collector && tracerRuntime),
          },
        },
      ],
    },
    // Envoy drops a worker's gRPC client 50 s after its last new request. If a longer reply is still using it, the graceful
    // close at that reply's end touches freed memory, and Envoy 1.40 crashes. So it is kept for ten years.
    grpc_async_client_manager_config: { max_cached_entry_idle_duration: seconds(3650 * 86_400_000) },
    overload_manager: overloadManager(config),
    dynamic_resources: { ads_config: endpointDiscovery },
    static_resources: {
      listeners: [
        gatewayListener(config),
        ...(portal_listen ? [portalListener(config, portal_listen)] : []),
        ...(metrics_listen ? [metricsListener(metrics_listen)] : []),
      ],
      clusters: [
        enginesCluster(config),
        pickersCluster(pickerCluster, config),
        pickersCluster(largeBodyCluster, config),
        ...(provider_ca ? [providersCluster(config, provider_ca)] : []),
        ...(portal_listen ? [controlsCluster(config)] : []),
        ...(metrics_listen ? [adminCluster(config)] : []),
        ...(collector ? [collectorCluster(collector, collectorTls)] : []),
      ],
    },
  };
  const heading = '# Rendered by `llmgw envoy-config`. Change the llmgw config and render again; do not edit.\n';
  return heading + stringify(bootstrap, { aliasDuplicateObjects: false, lineWidth: 0, version: '1.1' });
}

const endpointDiscovery: JsonObject = {
  api_type: 'GRPC',
  transport_api_version: 'V3',
  grpc_services: [
    {
      envoy_grpc: {
        cluster_name: pickerCluster,
        // By default the wait grows to 30 s, during which a returning picker could not publish endpoints.
        retry_policy: { retry_back_off: { base_interval: '0.1s', max_interval: '0.25s' } },
      },
    },
  ],
};

/** Envoy keeps each request's body until the reply ends. Near its heap limit it refuses new requests instead of dying. */
function overloadManager({ envoy, gateway }: Config): JsonObject {
  const heap = 'envoy.resource_monitors.fixed_heap';
  const whenHeapPasses = (share: number, action: string): JsonObject => ({
    name: `envoy.overload_actions.${action}`,
    triggers: [{ name: heap, threshold: { value: share } }],
  });
  return {
    refresh_interval: '0.25s',
    resource_monitors: [
      extension(heap, 'resource_monitors.fixed_heap.v3.FixedHeapConfig', { max_heap_size_bytes: envoy.max_heap.bytes }),
      extension(
        'envoy.resource_monitors.global_downstream_max_connections',
        'resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig',
        { max_active_downstream_connections: gateway.max_connections },
      ),
    ],
    actions: [whenHeapPasses(0.9, 'shrink_heap'), whenHeapPasses(0.95, 'stop_accepting_requests')],
  };
}
