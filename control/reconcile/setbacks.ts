import type { FleetConfig } from '../../common/config/fleet-schema.js';
import type { Replica } from '../fleet/replica.js';
import { templateOf } from '../placement/template.js';
import type { Goal, Setback } from './world.js';

/** Each model's failures since it last had a quiet spell or a new revision. */
export class Setbacks {
  readonly byModel = new Map<string, Setback & { readonly lastAtMs: number }>();

  /** Replicas that fail together, as when their node reboots, count once. */
  note({ spec, failure }: Replica, goal: Goal | undefined, nowMs: number, { backoff, max_backoff }: FleetConfig): void {
    if (!failure || !goal) return;
    const earlier = this.byModel.get(spec.model);
    const step = earlier && nowMs < earlier.retryAtMs ? 0 : 1;
    const count = (earlier?.count ?? 0) + step;
    const template = templateOf(spec.launch, goal.templates);
    const isOfRollout = goal.fallback && template && !templateOf(spec.launch, goal.fallback);
    this.byModel.set(spec.model, {
      count,
      lastAtMs: nowMs,
      retryAtMs: nowMs + Math.min(max_backoff.ms, backoff.ms * 2 ** (count - 1)),
      byNode: raised(earlier?.byNode, failure.node, 1),
      byProfile: raised(earlier?.byProfile, template?.profile ?? '', step),
      ofRollout: (earlier?.ofRollout ?? 0) + (isOfRollout ? step : 0),
      cause: `${spec.replicaId} on ${failure.node}: ${failure.cause}`,
    });
  }

  /** Not as soon as a replica serves, or an engine that dies on its first request would be restarted at full speed. */
  forgetOld(nowMs: number, { max_backoff }: FleetConfig): void {
    for (const [model, { lastAtMs }] of this.byModel)
      if (nowMs - lastAtMs > quietMs + max_backoff.ms) this.byModel.delete(model);
  }
}

/** Longer than most engines take to load and fail. */
const quietMs = 3_600_000;

function raised(counts: ReadonlyMap<string, number> | undefined, key: string, by: number): Map<string, number> {
  return new Map(counts).set(key, (counts?.get(key) ?? 0) + by);
}
