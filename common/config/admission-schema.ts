import * as is from './values.js';

/** Envoy's bootstrap allows for this, so that a change to a TTL needs no restart. Envoy can wait an hour at most. */
export const maxQueueTtlMs = 50 * 60_000;

const queueTtl = is.duration('1ms', `${maxQueueTtlMs / 60_000}m`);
const queueCapacity = is.integer(0, 1_000_000);
const queueSize = is.size('1KiB', '1024GiB');

const band = is.mapping({
  name: is.name.describe('What keys call it.'),
  priority: is.integer(0, 1_000_000).describe('A higher one is served first.'),
  saturation_ceiling: is
    .number(0, 1_000_000)
    .default(1)
    .describe('The saturation up to which it is admitted. From 1,000 on, it never waits.'),
  queue_ttl: queueTtl.optional().describe('How long its requests may wait. Default: the `queue_ttl` of all bands.'),
});

export const admission = is.section({
  enabled: is.boolean.default(true).describe('`false` sends every request on at once.'),
  bands: is
    .list(band, 32)
    .min(1, 'must list at least one band')
    .default([
      { name: 'platinum', priority: 400, saturation_ceiling: 1 },
      { name: 'gold', priority: 300, saturation_ceiling: 0.85 },
      { name: 'silver', priority: 200, saturation_ceiling: 0.6 },
      { name: 'bronze', priority: 100, saturation_ceiling: 0.3 },
    ])
    .describe('They replace the built-in ones. Default: [four](admission.md), from `platinum` to `bronze`.'),
  default_band: is.name.optional().describe('For keys without a `band`. Default: `silver`, or else the lowest.'),
  target_waiting_per_replica: is.number(0.1, 10_000).default(4).describe('The engine queue at which saturation is 1.'),
  kv_ceiling: is.number(0.01, 1).default(0.9).describe('The KV usage at which saturation is 1.'),
  low_band_prefill_tokens: is
    .integer(0, 10_000_000)
    .default(2048)
    .describe('The uncached prompt tokens that lower bands may have in prefill on a replica.'),
  keep_replica_clear: is.boolean
    .default(true)
    .describe(
      'While a higher band is active, lower ones leave one replica without a prefill, if there are two or more.',
    ),
  starvation_limit: is
    .duration('10ms', '1h')
    .prefault('5s')
    .describe('A band that has nothing running on a model gets one request through after this wait.'),
  queue_ttl: queueTtl.prefault('1m').describe('How long a request may wait.'),
  queue_capacity: queueCapacity.default(20_000).describe('Waiting requests in all.'),
  queue_capacity_per_band: queueCapacity.default(10_000).describe('Waiting requests of one band.'),
  queue_capacity_per_tenant: queueCapacity.default(5000).describe('Waiting requests of one tenant.'),
  queue_size: queueSize.prefault('1GiB').describe('The bodies of all waiting requests, which Envoy holds too.'),
  queue_size_per_band: queueSize.prefault('512MiB').describe('Those of one band.'),
  queue_size_per_tenant: queueSize.prefault('256MiB').describe('Those of one tenant.'),
});
