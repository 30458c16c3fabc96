import type { FleetConfig } from '../../common/config/fleet-schema.js';
import type { Replica } from '../fleet/replica.js';
import { templateOf } from '../placement/template.js';
import type { Goal, Setback } from './world.js';

type Tally = Setback & { readonly count: number; readonly lastAtMs: number };

/** Each model's failures since it last had a quiet spell or a new revision. */
export class Setbacks {
  readonly byModel = new Map<string, Tally>();

  note({ spec, failure }: Replica, goal: Goal | undefined, nowMs: number, { backoff, max_backoff }: FleetConfig): void {
    if (!failure || !goal) return;
    const earlier = this.byModel.get(spec.model);
    const count = (earlier?.count ?? 0) + 1;
    const isOfRollout =
      goal.fallback && templateOf(spec.launch, goal.templates) && !templateOf(spec.launch, goal.fallback);
    this.byModel.set(spec.model, {
      count,
      lastAtMs: nowMs,
      retryAtMs: nowMs + Math.min(max_backoff.ms, backoff.ms * 2 ** (count - 1)),
      byNode: new Map(earlier?.byNode).set(failure.node, (earlier?.byNode.get(failure.node) ?? 0) + 1),
      ofRollout: (earlier?.ofRollout ?? 0) + (isOfRollout ? 1 : 0),
      cause: `${spec.replicaId} on ${failure.node}: ${failure.cause}`,
    });
  }

  /** Not as soon as a replica serves, or an engine that dies on its first request would be restarted at full speed. */
  forgetOld(nowMs: number, isWhole: (model: string) => boolean, { max_backoff }: FleetConfig): void {
    for (const [model, { lastAtMs }] of this.byModel)
      if (nowMs - lastAtMs > 2 * max_backoff.ms && isWhole(model)) this.byModel.delete(model);
  }
}
