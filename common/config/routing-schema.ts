import type { z } from 'zod';
import * as is from './values.js';

export const engineKinds = ['vllm', 'sglang', 'llamacpp'] as const;
export type EngineKind = (typeof engineKinds)[number];

/** Replaces the names under which an engine publishes its load. `none` says that it has no such metric. */
export const metricNames = is.section({
  running: is.metricName.optional(),
  waiting: is.metricName.optional(),
  kv_usage: is.metricName.optional(),
  progress: is.list(is.metricName, 8).optional(),
});
export type MetricOverrides = z.output<typeof metricNames>;

const weight = is.number(0, 1000).optional();

const routingProfile = is.section({
  scorers: is.section({
    queue: weight,
    kv: weight,
    load: weight,
    inflight: weight,
    'pool-priority': weight,
    prefix: weight,
  }),
  picker: is.section({
    type: is.oneOf(['max-score', 'p2c', 'softmax', 'round-robin']).default('max-score'),
    temperature: is.number(0, 100).default(0.2),
  }),
});
export type RoutingProfileConfig = z.output<typeof routingProfile>;

const builtInProfiles = is.named(routingProfile).parse({
  chat: { scorers: { queue: '1', kv: '1', inflight: '1' } },
  batch: { scorers: { queue: '3', kv: '1', load: '1' } },
  'long-context': { scorers: { kv: '3', queue: '1' }, picker: { type: 'softmax' } },
  debug: { picker: { type: 'round-robin' } },
});

const admission = is.section({
  target_waiting_per_replica: is.number(0.1, 10_000).default(4),
  kv_ceiling: is.number(0.01, 1).default(0.9),
  queue_ttl: is.duration('1ms', '1h').optional(),
  queue_capacity_per_band: is.integer(0, 1_000_000).optional(),
  bands: is
    .list(is.mapping({ name: is.name, priority: is.integer(0, 1e6), saturation_ceiling: is.number(0, 1e6) }), 32)
    .optional(),
});

const prefix = is.section({
  session_affinity: is.section({
    enabled: is.boolean.optional(),
    header: is.name.optional(),
    load_factor: is.number(1, 100).optional(),
  }),
  approx_tree: is.section({
    enabled: is.boolean.optional(),
    cache_threshold: is.number(0, 1).optional(),
    balance_abs_threshold: is.integer(0, 1e6).optional(),
    balance_rel_threshold: is.number(1, 1000).optional(),
    max_tree_size: is.integer(1, 1e9).optional(),
    eviction_interval: is.duration('1s', '1d').optional(),
  }),
  kv_events: is.section({ enabled: is.boolean.optional() }),
});

export const router = is.section({
  default_profile: is.name.default('chat'),
  profiles: is
    .named(routingProfile)
    .nullish()
    .transform((profiles) => ({ ...builtInProfiles, ...profiles })),
  scrape_interval: is.duration('50ms', '1m').prefault('2s'),
  engine_metrics: is.section({ vllm: metricNames, sglang: metricNames, llamacpp: metricNames }),
  retries: is.integer(0, 10).default(2),
  cooldown_seconds: is.duration('0s', '1h').prefault('15s'),
  breaker: is.section({
    failures: is.integer(1, 1000).default(3),
    open_for: is.duration('10ms', '1h').prefault('5s'),
    max_open_for: is.duration('10ms', '1h').prefault('2m'),
  }),
  inject_usage: is.boolean.default(true),
  continuous_usage: is.boolean.default(false),
  forward_fields: is.entries(is.name, 100),
  media_hosts: is.list(is.name, 100).optional(),
  endpoint_cache_max_age: is.duration('0s', '365d').optional(),
  admission,
  prefix,
});
