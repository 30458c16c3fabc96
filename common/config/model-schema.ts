import { createHash } from 'node:crypto';
import { z } from 'zod';
import { inferencePaths } from '../apis.js';
import { roles } from '../fleet/roles.js';
import { capacityClasses } from '../fleet/sharing.js';
import { maxAdapters, maxLoadedAdapters, maxReplicas, placementProfile } from './fleet-schema.js';
import { owner } from './policy-schema.js';
import { engineKinds, metricNames } from './routing-schema.js';
import * as is from './values.js';
import { source } from './weights-source.js';

const endpoint = is.mapping({
  url: is.engineUrl.describe('Where the engine listens. A host name is resolved every 5 s.'),
  engine: is.oneOf(engineKinds).default('vllm').describe('What kind it is.'),
  id: is.name
    .optional()
    .describe("The replica's name in headers, metrics and the log. Default: the model's name and a hash of the URL."),
  served_model: is.text.optional().describe("The name that the engine expects. Default: the model's name."),
  api_key: is.secret.optional().describe("The engine's own key."),
  api_key_env: is.name.optional().describe('The variable that holds it, in place of `api_key`.'),
  pool: is.name.default('default').describe('A label for a group of replicas.'),
  priority: is
    .integer(0, 1_000_000)
    .default(100)
    .describe("Its pool's rank. A lower one is used when those above are full."),
  max_concurrency: is
    .integer(1, 100_000)
    .optional()
    .describe(
      'How many requests the engine runs at once, which is also its weight. Set it if you know it. Default: learnt.',
    ),
  max_context: is
    .integer(1, 1_000_000_000)
    .optional()
    .describe('Longer requests go to another replica, if one is long enough. Default: unlimited.'),
  cache_tokens: is
    .integer(1, 1_000_000_000)
    .optional()
    .describe('The size of its KV memory. Default: from its metrics, else 1,000,000.'),
  prefill_tokens_per_sec: is
    .integer(1, 1_000_000_000)
    .optional()
    .describe(
      'How fast it reads a prompt. Set it if no traffic is streamed. Default: learnt from streams, else 10,000.',
    ),
  priority_scheduling: is.boolean
    .default(false)
    .describe("The engine runs with vLLM's `--scheduling-policy priority` or SGLang's `--enable-priority-scheduling`."),
  adapters: is
    .list(is.name, maxAdapters)
    .optional()
    .describe(
      "Those that it [has loaded](adapters.md#engines-that-already-run). Required for llama.cpp if the model has any. Default: all of the model's.",
    ),
  max_loaded_adapters: maxLoadedAdapters.optional().describe('How many fit on its GPU at once. Default: all.'),
  role: is.oneOf(roles).optional().describe('Its part in [divided requests](disaggregation.md).'),
  fabric: is.name.optional().describe('A label that [partners](disaggregation.md#engines-that-already-run) share.'),
  bootstrap_port: is
    .integer(1, 65_535)
    .optional()
    .describe("An SGLang prefill's `--disaggregation-bootstrap-port`. Default: 8998."),
  metrics: metricNames.describe("Other names for this endpoint's metrics. Default: `router.engine_metrics`."),
});

const provider = is.mapping({
  url: is.providerUrl.describe("The provider's `https://` address, up to 2,048 characters."),
  served_model: is.text.optional().describe("The name that the provider expects. Default: the model's name."),
  api_key: is.secret.optional().describe("The provider's key."),
  api_key_env: is.name.optional().describe('The variable that holds it, in place of `api_key`.'),
  max_concurrency: is.integer(1, 100_000).default(256).describe('How many requests it is sent at once.'),
  forward_fields: is
    .entries(is.name, 100)
    .describe('The fields of a body that it is sent [beyond the usual ones](providers.md#what-crosses).'),
});

const scaling = is.section({
  min: is.integer(0, maxReplicas).default(1).describe('The number of replicas, or with `max` the fewest.'),
  max: is
    .integer(1, maxReplicas)
    .optional()
    .describe('With it, the model [scales by itself](capacity.md#autoscaling).'),
  target_concurrency: is
    .number(0.1, 100_000)
    .optional()
    .describe("A replica's requests on average. Default: measured."),
  cooldown: is.duration('1s', '1d').prefault('5m').describe('The wait before it shrinks.'),
  idle_after: is.duration('1s', '30d').prefault('15m').describe('The wait before it goes to zero.'),
});

const unitsPerMillion = is.number(0, 1e9);

/** `price: 0` is short for a model that is free. */
const price = z
  .preprocess(
    (value) =>
      typeof value === 'string' && /^0(\.0*)?$/.test(value)
        ? { input_per_million: '0', output_per_million: '0' }
        : value,
    is.mapping({
      input_per_million: unitsPerMillion.describe('Units for a million prompt tokens.'),
      output_per_million: unitsPerMillion.describe('Units for a million output tokens.'),
      cached_per_million: unitsPerMillion
        .optional()
        .describe('Units for a million prompt tokens from the cache. Default: as input.'),
    }),
  )
  .meta({ type: ['object', 'number', 'string'] });

const adapter = is.mapping({
  // SGLang splits a name at its colon, and both it and vLLM take `name=path`.
  name: is.name
    .refine((name) => !/[:=,]|^[-{]/.test(name), 'must have no `:`, `=` or `,`, and not start with `-` or `{`')
    .describe('What clients ask for. It has no `:`, `=` or `,`, and does not start with `-` or `{`.'),
  path: is.text
    .refine((path) => /^\/[^:=,]*$/.test(path), 'must be an absolute path on the nodes, without `:`, `=` or `,`')
    .optional()
    .describe('An absolute path on the nodes, without `:`, `=` or `,`. Required if the model has profiles.'),
  price: price.optional().describe("Its own price. Default: the model's."),
});

const disaggregation = is.section({
  min_prompt_tokens: is.integer(0, 1_000_000_000).default(2048).describe('The shortest prompt that is divided.'),
  prefill_timeout: is.duration('100ms', '5m').prefault('1m').describe('How long the prefill replica may take.'),
  pairs: is
    .integer(1, maxReplicas / 2)
    .default(1)
    .describe('How many prefill replicas are placed, each with a decode.'),
});

/** Stays the same when endpoints are reordered, and tells clients nothing of the network behind the gateway. */
export function defaultReplicaId(model: string, url: string): string {
  return `${model}-${createHash('sha256').update(url).digest('hex').slice(0, 8)}`;
}

export const model = is
  .mapping({
    name: is.name.describe('What clients ask for.'),
    aliases: is.entries(is.name, 100).describe('Other names that they may ask for.'),
    routes: is
      .list(is.oneOf(Object.keys(inferencePaths)).meta({ 'x-values': 'a path, such as `/v1/rerank`' }), 100)
      .min(1, 'must name a route; leave it out to allow all')
      .optional()
      .describe('The only [routes](api.md#routes) that may reach it. Default: all.'),
    fallbacks: is
      .entries(is.name, 10)
      .describe('Models to use, in order, while this one has no healthy replica. Theirs are not followed.'),
    price: price
      .optional()
      .describe('Its [price](tenancy.md#prices), or `0` if it is free. Default: one unit a token.'),
    budget_fallback: is.name.optional().describe('A cheaper model, for requests that a budget cannot pay for.'),
    default_output_tokens: is
      .integer(1, 1_000_000)
      .default(1024)
      .describe('What a request without an output cap reserves.'),
    routing_profile: is.name
      .optional()
      .describe('How its requests are [routed](routing.md#profiles). Default: `router.default_profile`.'),
    endpoints: is.entries(endpoint, 1024).describe('Engines that already run.'),
    adapters: is.entries(adapter, maxAdapters).describe('[LoRA adapters](adapters.md) explains these.'),
    disaggregation: disaggregation.describe(
      'How requests are [divided](disaggregation.md) between replicas with roles.',
    ),
    provider: provider.optional().describe('[External providers](providers.md) explains these.'),
    slo: is
      .section({
        ttft_p99: is.duration('1ms', '1h').optional().describe('The time to the first token. Default: `2s`.'),
        tpot_p99: is.duration('1ms', '1h').optional().describe('The time for each later token. Default: `50ms`.'),
      })
      .describe('What [`bench`](capacity.md#measuring) measures against.'),
    source: source.optional().describe('The weights, for its profiles. Agents [download](weights.md) all but a path.'),
    scaling: scaling.describe('How many replicas are placed.'),
    owner: owner.optional().describe('Whose [quota](sharing.md) its GPUs count against.'),
    capacity_class: is
      .oneOf(capacityClasses)
      .default('standard')
      .describe('Which models it gives way to when GPUs are [scarce](sharing.md).'),
    allow_downtime: is.boolean
      .default(false)
      .describe('Its last replica may be stopped before another serves, if there is no room for both.'),
    profiles: is
      .entries(placementProfile, 64)
      .describe('The ways in which a replica can be placed. [Running a fleet](fleet.md) explains these.'),
  })
  .transform((entry) => ({
    ...entry,
    endpoints: entry.endpoints.map((listed) => ({
      ...listed,
      id: listed.id ?? defaultReplicaId(entry.name, listed.url),
      served_model: listed.served_model ?? entry.name,
    })),
  }));

/** All that a request may call it, or one of its adapters. */
export function namesOf({ name, aliases, adapters }: z.output<typeof model>): string[] {
  return [name, ...aliases, ...adapters.map((one) => one.name)];
}
