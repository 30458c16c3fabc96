import type { FleetConfig } from '../../common/config/fleet-schema.js';
import type { Logger } from '../../common/logging.js';
import { Brake, type Hold, holdNotes, overdue } from '../reconcile/hold.js';
import type { Inventory } from './inventory.js';
import { fleetTimeMs } from './time.js';

interface Parts {
  readonly inventory: Inventory;
  readonly expectedNodes: number;
  readonly log: Logger;
}

/** Finds the nodes that are silent or lost, and freezes the fleet while what control sees cannot be trusted. */
export class NodeWatch {
  hold: Hold | undefined;
  readonly #brake: Brake;

  constructor(private readonly parts: Parts) {
    this.#brake = new Brake(fleetTimeMs(), parts.expectedNodes);
  }

  /** Begins the grace anew, as after a restart. */
  awaitNodes(): void {
    this.#brake.restart(fleetTimeMs());
  }

  /** Call it in every round. */
  review(settings: FleetConfig, isStoreUp: boolean): void {
    const { inventory, log } = this.parts;
    const [nowMs, { nodes }] = [fleetTimeMs(), inventory];
    for (const node of nodes)
      if (node.checkPulse(nowMs, settings.heartbeat.ms)) log.warn({ node: node.id }, 'a node is unreachable');

    const situation = { nowMs, settings, nodes, isStoreUp, isStoreBlank: inventory.isBlank };
    const hold = this.#brake.holdOf(situation);
    if (hold && hold !== this.hold)
      log[hold === 'restart_grace' ? 'info' : 'error']({ hold }, `the fleet is frozen: ${holdNotes[hold]}`);
    else if (hold !== this.hold) log.info('placement goes on');
    this.hold = hold;
    if (hold) return;

    if (nodes.length > 0) inventory.isBlank = false;
    for (const { id } of overdue(situation)) {
      inventory.find(id).lose();
      log.error({ node: id }, 'a node is lost');
    }
  }

  /** The operator's word that the store is the right one, and that the silent nodes are gone. Returns their ids. */
  resume(): string[] {
    const { inventory } = this.parts;
    const silent = inventory.nodes.filter(({ presence }) => presence === 'silent');
    for (const node of silent) node.lose();
    inventory.isBlank = false;
    return silent.map(({ id }) => id);
  }
}
