import type { z } from 'zod';
import { admission } from './admission-schema.js';
import * as is from './values.js';

export const engineKinds = ['vllm', 'sglang', 'llamacpp'] as const;
export type EngineKind = (typeof engineKinds)[number];

/** Replaces the names under which an engine publishes its load. `none` says that it has no such metric. */
export const metricNames = is.section({
  running: is.metricName.optional().describe('The requests that it runs.'),
  waiting: is.metricName.optional().describe('The requests in its own queue.'),
  kv_usage: is.metricName.optional().describe('The share of its KV memory that is in use.'),
  progress: is.list(is.metricName, 8).optional().describe('Counters that move while it works.'),
});
export type MetricOverrides = z.output<typeof metricNames>;

const weight = is.number(0, 1000).optional();

const routingProfile = is.section({
  filters: is
    .list(is.oneOf(['session', 'warm']), 2)
    .default(['session'])
    .describe('They narrow the choice, in order.'),
  scorers: is
    .section({
      queue: weight.describe('Prefers a short queue in the engine.'),
      kv: weight.describe('Prefers free KV memory.'),
      load: weight.describe('Prefers a replica that finishes its requests quickly.'),
      inflight: weight.describe("Prefers few of this picker's requests for the replica's capacity. Default: 1."),
      'pool-priority': weight.describe('Prefers a high `priority`.'),
      prefix: weight.describe('Prefers a long match of the prompt.'),
      'token-load': weight.describe('Prefers few uncached tokens in prefill.'),
      'block-cost': weight.describe('Prefers few uncached tokens, and few prompts held.'),
    })
    .describe('A weight for each scorer.'),
  picker: is
    .section({
      type: is
        .oneOf(['max-score', 'p2c', 'softmax', 'round-robin'])
        .default('max-score')
        .describe('The [method](routing.md#profiles).'),
      temperature: is.number(0, 100).default(0.2).describe('For `softmax`. A lower one comes closer to `max-score`.'),
    })
    .describe('How a replica is chosen from the scores.'),
  overlap_weight: is.number(0, 1000).default(8).describe('What an uncached token counts for in `block-cost`.'),
  pools: is
    .oneOf(['in-order', 'together'])
    .default('in-order')
    .describe('`together` lets the scorers choose among all pools.'),
});
export type RoutingProfileConfig = z.output<typeof routingProfile>;

const routingProfiles = is.named(routingProfile, 1000);

const builtInProfiles = routingProfiles.parse({
  chat: { filters: ['session', 'warm'], scorers: { 'token-load': '3', queue: '1', kv: '1', inflight: '1' } },
  batch: { scorers: { queue: '3', kv: '1', load: '1', prefix: '0.5' } },
  'long-context': { scorers: { kv: '3', prefix: '2', queue: '1' }, picker: { type: 'softmax' } },
  debug: { filters: [], picker: { type: 'round-robin' }, pools: 'together' },
});

const prefix = is.section({
  session_affinity: is
    .section({
      enabled: is.boolean.default(true).describe('Whether it does.'),
      header: is.name
        .default('x-session-id')
        .transform((name) => name.toLowerCase())
        .describe('The request header that names the session.'),
      load_factor: is
        .number(1, 100)
        .default(1.25)
        .describe('A replica with this many times its share of the load passes the session on.'),
    })
    .describe('Keeps a session on one replica.'),
  approx_tree: is
    .section({
      enabled: is.boolean.default(true).describe('Whether it is kept.'),
      cache_threshold: is
        .number(0, 1)
        .default(0.1)
        .describe('A match of less than this share of the prompt is ignored.'),
      balance_abs_threshold: is
        .integer(0, 1_000_000)
        .default(16)
        .describe(
          'A match is ignored on a replica with this many more requests than the least loaded, if `balance_rel_threshold` holds too.',
        ),
      balance_rel_threshold: is.number(1, 1000).default(1.5).describe('The same, as a ratio.'),
      max_size: is.size('1MiB', '1GiB').prefault('64MiB').describe('Its bound in bytes.'),
      max_tree_size: is.integer(1, 1_000_000_000).optional().describe('Its bound in entries.'),
      eviction_interval: is.duration('1s', '1d').optional().describe('Has no effect.'),
    })
    .describe('The prefix index.'),
  kv_events: is
    .section({
      enabled: is.boolean.default(true).describe('Use it, for profiles that have `kv_events`.'),
      tokenize_timeout: is.duration('1ms', '2s').prefault('200ms').describe("For an engine to give a prompt's tokens."),
    })
    .describe('The [precise index](kv-index.md).'),
});

export const router = is.section({
  default_profile: is.name.default('chat').describe('For models and keys that name none.'),
  profiles: routingProfiles
    .transform((profiles) => ({ ...builtInProfiles, ...profiles }))
    .describe('Routing profiles by name. One replaces the built-in one of its name.'),
  scrape_interval: is.duration('50ms', '1m').prefault('2s').describe("How often each engine's metrics are read."),
  engine_metrics: is
    .section({
      vllm: metricNames.describe('For vLLM.'),
      sglang: metricNames.describe('For SGLang.'),
      llamacpp: metricNames.describe('For llama.cpp.'),
    })
    .describe(
      "Other names for the [metrics](routing.md#engine-metrics) that give an engine's load, or `none` for one that it lacks.",
    ),
  retries: is.integer(0, 10).default(2).describe('Further replicas to try.'),
  cooldown_seconds: is.duration('0s', '1h').prefault('15s').describe('How long a replica rests after failing.'),
  breaker: is
    .section({
      failures: is.integer(1, 1000).default(3).describe('The faults in a row that open it.'),
      open_for: is
        .duration('10ms', '1h')
        .prefault('5s')
        .describe('The wait before a trial request. It doubles each time.'),
      max_open_for: is.duration('10ms', '1h').prefault('2m').describe('The longest such wait.'),
    })
    .describe('Takes a replica that keeps failing out of use.'),
  inject_usage: is.boolean
    .default(true)
    .describe("Ask engines for usage in streams. Without it, most streams' tokens are estimates."),
  continuous_usage: is.boolean
    .default(false)
    .describe(
      'Ask vLLM and SGLang for usage in every event. An abandoned stream of one sequence is then exact, but Envoy edits every event.',
    ),
  forward_fields: is.entries(is.name, 100).describe('[Engine fields](api.md#the-body) that clients may set.'),
  media_hosts: is
    .list(is.name, 100)
    .optional()
    .describe(
      'The only `host` or `host:port` values that media URLs may name. `[]` allows only inline media. Default: any.',
    ),
  endpoint_cache_max_age: is.duration('0s', '365d').optional().describe('Has no effect.'),
  admission: admission.describe('[Admission](admission.md) explains these.'),
  prefix: prefix.describe('How a request finds the replica that has its prompt cached.'),
});
