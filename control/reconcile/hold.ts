// When control must not act on what it seems to see.
import type { FleetConfig } from '../../common/config/fleet-schema.js';
import type { Node } from '../fleet/node.js';

export const holds = ['restart_grace', 'mass_loss', 'store_down', 'empty_store'] as const;
export type Hold = (typeof holds)[number];

export const holdNotes: Readonly<Record<Hold, string>> = {
  restart_grace: 'control has just started, and waits for its nodes to report',
  mass_loss: 'too many nodes are silent; if they are gone, run `llmgw-ctl resume`',
  store_down: 'the database is down, or the lease has not been renewed',
  empty_store: 'nodes run replicas that this database has never heard of; restore a backup, or run `llmgw-ctl resume`',
};

interface Situation {
  readonly nowMs: number;
  readonly isStoreUp: boolean;
  /** It knows no node, so it is new, or not the fleet's. */
  readonly isStoreBlank: boolean;
  readonly settings: FleetConfig;
  readonly nodes: readonly Node[];
}

/** Agents that are running call again well within this. */
const redialMs = 4000;

export class Brake {
  #massLossAtMs = -Infinity;

  /** `expectedNodes` is for a first start, when no node is known yet. */
  constructor(
    private startedAtMs: number,
    private readonly expectedNodes: number,
  ) {}

  restart(nowMs: number): void {
    this.startedAtMs = nowMs;
  }

  holdOf({ nowMs, isStoreUp, isStoreBlank, settings, nodes }: Situation): Hold | undefined {
    if (!isStoreUp) return 'store_down';
    if (isStoreBlank && nodes.some(({ shards }) => shards.length > 0)) return 'empty_store';
    const [present, ageMs] = [nodes.filter(({ presence }) => presence !== 'lost'), nowMs - this.startedAtMs];
    const heard = present.filter(({ facts }) => facts).length;
    if (heard < Math.max(present.length, this.expectedNodes) && ageMs < settings.restart_grace.ms)
      return 'restart_grace';
    if (isStoreBlank && this.expectedNodes === 0 && ageMs < redialMs) return 'restart_grace';

    // Many nodes at once is more likely control's own network. Those that an operator has taken out are expected to go.
    const inService = present.filter(({ intent }) => intent === 'active');
    const silent = inService.filter(({ presence }) => presence === 'silent').length;
    if (silent > settings.mass_loss_share * inService.length && silent >= Math.min(2, inService.length))
      this.#massLossAtMs = nowMs;
    else if (silent === 0) this.#massLossAtMs = -Infinity;
    // They come back one by one, and the last must have as long as any node has.
    return nowMs - this.#massLossAtMs < settings.node_lost_after.ms ? 'mass_loss' : undefined;
  }
}

/** One that has not reported since control's start goes as soon as the grace is over, since its replicas are not known. */
export function overdue({ nowMs, settings, nodes }: Situation): Node[] {
  return nodes.filter(
    ({ presence, facts, heardAtMs }) =>
      presence === 'silent' && (!facts || nowMs - heardAtMs >= settings.node_lost_after.ms),
  );
}
