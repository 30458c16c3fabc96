import type { Registry } from 'prom-client';
import { callsPeersAsEnvoy } from '../../common/config/host-checks.js';
import type { Config } from '../../common/config/schema.js';
import { registerTlsMetrics } from '../../common/tls-metrics.js';

export function registerPickerTlsMetrics(registry: Registry, config: Config): void {
  const { picker, envoy, redis, tracing } = config;
  registerTlsMetrics(registry, {
    followed: {
      'picker.tls': picker.tls,
      'picker.control_tls': picker.control_tls,
      'picker.peer_tls': picker.peer_tls,
      'envoy.tls': callsPeersAsEnvoy(config) ? envoy.tls : undefined,
    },
    readOnce: { 'redis.tls': redis.tls, 'tracing.tls': tracing.endpoint === undefined ? undefined : tracing.tls },
  });
}
