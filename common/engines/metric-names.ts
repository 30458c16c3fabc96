import type { EngineKind, MetricOverrides } from '../config/routing-schema.js';

/** An engine's words for its load. `undefined` says that it has no such metric. */
export interface MetricNames {
  readonly running: string | undefined;
  readonly waiting: string | undefined;
  readonly kvUsage: string | undefined;
  /** Counters that rise while the engine works, not only when a request ends. */
  readonly progress: readonly string[];
}

const defaults: Readonly<Record<EngineKind, Required<MetricOverrides>>> = {
  vllm: {
    running: 'vllm:num_requests_running',
    waiting: 'vllm:num_requests_waiting',
    kv_usage: 'vllm:kv_cache_usage_perc',
    progress: ['vllm:generation_tokens_total', 'vllm:prompt_tokens_total'],
  },
  sglang: {
    running: 'sglang:num_running_reqs',
    waiting: 'sglang:num_queue_reqs',
    kv_usage: 'sglang:token_usage',
    progress: ['sglang:realtime_tokens_total'],
  },
  llamacpp: {
    running: 'llamacpp:requests_processing',
    waiting: 'llamacpp:requests_deferred',
    kv_usage: 'none',
    progress: ['llamacpp:n_decode_total'],
  },
};

export function metricNamesOf(engine: EngineKind, overrides: MetricOverrides = {}): MetricNames {
  const names = { ...defaults[engine], ...overrides };
  const unlessNone = (name: string): string | undefined => (name === 'none' ? undefined : name);
  return {
    running: unlessNone(names.running),
    waiting: unlessNone(names.waiting),
    kvUsage: unlessNone(names.kv_usage),
    progress: names.progress.filter((name) => name !== 'none'),
  };
}
