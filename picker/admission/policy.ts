import type { Config } from '../../common/config/schema.js';
import { defaultBandOf } from '../../common/default-band.js';

export interface Band {
  readonly name: string;
  /** Higher goes first. */
  readonly priority: number;
  /** The saturation, where 1 is the healthy limit, above which its requests wait. */
  readonly ceiling: number;
  readonly ttlMs: number;
}

export interface QueueLimit {
  readonly requests: number;
  readonly bytes: number;
}

export interface AdmissionPolicy {
  readonly enabled: boolean;
  readonly bands: ReadonlyMap<string, Band>;
  readonly defaultBand: Band;
  readonly targetWaiting: number;
  readonly kvCeiling: number;
  readonly lowBandPrefillTokens: number;
  readonly keepReplicaClear: boolean;
  readonly starvationMs: number;
  readonly limits: { readonly total: QueueLimit; readonly band: QueueLimit; readonly tenant: QueueLimit };
}

export function admissionPolicyOf(config: Config['router']['admission']): AdmissionPolicy {
  const bands = config.bands.map(({ name, priority, saturation_ceiling, queue_ttl = config.queue_ttl }) => ({
    name,
    priority,
    ceiling: saturation_ceiling,
    ttlMs: queue_ttl.ms,
  }));
  return {
    enabled: config.enabled,
    bands: new Map(bands.map((band) => [band.name, band])),
    defaultBand: defaultBandOf(bands, config.default_band),
    targetWaiting: config.target_waiting_per_replica,
    kvCeiling: config.kv_ceiling,
    lowBandPrefillTokens: config.low_band_prefill_tokens,
    keepReplicaClear: config.keep_replica_clear,
    starvationMs: config.starvation_limit.ms,
    limits: {
      total: { requests: config.queue_capacity, bytes: config.queue_size.bytes },
      band: { requests: config.queue_capacity_per_band, bytes: config.queue_size_per_band.bytes },
      tenant: { requests: config.queue_capacity_per_tenant, bytes: config.queue_size_per_tenant.bytes },
    },
  };
}

/** A band that a reload has removed counts as the default one. */
export function bandOf({ bands, defaultBand }: AdmissionPolicy, name: string | undefined): Band {
  return bands.get(name ?? '') ?? defaultBand;
}
