import type { Registry } from 'prom-client';
import type { Config } from '../../common/config/schema.js';
import { registerTlsMetrics } from '../../common/tls-metrics.js';
import type { Peers } from '../coordination/peers.js';

export function registerPickerTlsMetrics(registry: Registry, config: Config, peers: Pick<Peers, 'areSeveral'>): void {
  const { picker, envoy, redis, tracing } = config;
  registerTlsMetrics(registry, {
    followed: () => ({
      'picker.tls': picker.tls,
      'picker.control_tls': picker.control_tls,
      'picker.peer_tls': picker.peer_tls,
      // A lone picker need not have Envoy's files.
      'envoy.tls': peers.areSeveral && !picker.peer_tls ? envoy.tls : undefined,
    }),
    readOnce: { 'redis.tls': redis.tls, 'tracing.tls': tracing.endpoint === undefined ? undefined : tracing.tls },
  });
}
