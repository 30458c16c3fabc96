// When control must not act on what it seems to see.
import type { FleetConfig } from '../../common/config/fleet-schema.js';
import type { Node } from '../fleet/node.js';

export const holds = ['restart_grace', 'mass_loss', 'store_down'] as const;
export type Hold = (typeof holds)[number];

interface Situation {
  readonly nowMs: number;
  readonly startedAtMs: number;
  /** For a first start, when no node is known yet. */
  readonly expectedNodes: number;
  readonly isStoreUp: boolean;
  readonly settings: FleetConfig;
  readonly nodes: readonly Node[];
}

export function holdOf({ nowMs, startedAtMs, expectedNodes, isStoreUp, settings, nodes }: Situation): Hold | undefined {
  if (!isStoreUp) return 'store_down';
  const present = nodes.filter(({ presence }) => presence !== 'lost');
  const heard = present.filter(({ facts }) => facts).length;
  if (heard < Math.max(present.length, expectedNodes) && nowMs - startedAtMs < settings.restart_grace.ms)
    return 'restart_grace';

  // Many nodes at once is more likely control's own network. Those that an operator has taken out are expected to go.
  const inService = present.filter(({ intent }) => intent === 'active');
  const silent = inService.filter(({ presence }) => presence === 'silent').length;
  return silent > settings.mass_loss_share * inService.length && silent >= Math.min(2, inService.length)
    ? 'mass_loss'
    : undefined;
}

/** One that has not reported since control's start goes as soon as the grace is over, since its replicas are not known. */
export function overdue({ nowMs, settings, nodes }: Situation): Node[] {
  return nodes.filter(
    ({ presence, facts, heardAtMs }) =>
      presence === 'silent' && (!facts || nowMs - heardAtMs >= settings.node_lost_after.ms),
  );
}
