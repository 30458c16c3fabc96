import { messageOf } from '../../common/errors.js';
import { generateEngineKey } from '../../common/fleet/engine-key.js';
import type { Logger } from '../../common/logging.js';
import { Serial } from '../../common/serial.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Deployments } from '../catalog/deployments.js';
import type { Inventory } from '../fleet/inventory.js';
import { isBeingDrained } from '../fleet/node.js';
import type { Replica } from '../fleet/replica.js';
import { fleetTimeMs } from '../fleet/time.js';
import type { EndpointFeed } from '../link/endpoint-feed.js';
import { placedOf } from '../link/placed.js';
import { explain } from '../placement/explain.js';
import { type Hold, holdOf, overdue } from './hold.js';
import { plan } from './plan.js';
import type { Setbacks } from './setbacks.js';
import type { Action, Blocker, World } from './world.js';

interface Parts {
  readonly catalog: Catalog;
  readonly inventory: Inventory;
  readonly deployments: Deployments;
  readonly feed: EndpointFeed;
  readonly setbacks: Setbacks;
  readonly expectedNodes: number;
  readonly isStoreUp: () => boolean;
  readonly onUnplaced: (model: string, reason: string) => void;
  readonly log: Logger;
}

const maxPauseMs = 1000;
const gatherMs = 20;
const rememberedReplicas = 200;

/** Plans and acts, in rounds: after any news, and every second. */
export class Reconciler {
  hold: Hold | undefined;
  blockers: ReadonlyMap<string, Blocker> = new Map();
  /** Those that it has stopped, oldest first, so that their logs can still be found. */
  ended: readonly Replica[] = [];
  readonly #startedAtMs = fleetTimeMs();
  readonly #rounds = new Serial();
  #timer: NodeJS.Timeout | undefined;
  #isDue = false;
  #isStopped = false;
  #hasWritten = true;

  constructor(private readonly parts: Parts) {}

  get world(): World {
    const { catalog, inventory, deployments, setbacks, feed } = this.parts;
    return {
      ...{ nowMs: fleetTimeMs(), random: Math.random, settings: catalog.config.fleet, traffic: feed },
      ...{ nodes: inventory.nodes, goals: deployments.goals, setbacks: setbacks.byModel },
    };
  }

  /** The pickers hear of a failed replica at once, even while a round waits for the store. */
  wake(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    setTimeout(() => {
      this.#isDue = false;
      this.#publish();
      if (this.#timer) void this.runRound();
    }, gatherMs);
  }

  /** Resolves when a round that began after this call has ended. */
  runRound(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return this.#rounds.run(async () => {
      if (this.#isStopped) return;
      await this.#round();
      clearTimeout(this.#timer);
      this.#timer = setTimeout(
        () => void this.runRound(),
        Math.min(maxPauseMs, this.parts.catalog.config.fleet.heartbeat.ms / 2),
      );
    });
  }

  /** The operator's word that the silent nodes are really gone. Returns their ids. */
  async resume(): Promise<string[]> {
    const silent = this.parts.inventory.nodes.filter(({ presence }) => presence === 'silent');
    for (const node of silent) node.lose();
    await this.runRound();
    return silent.map(({ id }) => id);
  }

  stop(): Promise<void> {
    this.#isStopped = true;
    return this.#rounds.run(() => undefined);
  }

  async #round(): Promise<void> {
    const { inventory, deployments, isStoreUp, log } = this.parts;
    try {
      if (isStoreUp()) await Promise.all([deployments.followFile(), inventory.flush()]);
      this.#hasWritten = true;
      this.#watchNodes();
      if (!this.hold) await this.#act();
    } catch (error) {
      if (this.#hasWritten) log.error({ cause: messageOf(error) }, "cannot store the fleet's changes");
      this.#hasWritten = false;
      this.#watchNodes();
    }
    this.#publish();
  }

  #watchNodes(): void {
    const { inventory, expectedNodes, isStoreUp, log } = this.parts;
    const { nowMs, settings, nodes } = this.world;
    for (const node of inventory.nodes)
      if (node.checkPulse(nowMs, settings.heartbeat.ms)) log.warn({ node: node.id }, 'a node is unreachable');

    const situation = {
      nowMs,
      settings,
      nodes,
      expectedNodes,
      startedAtMs: this.#startedAtMs,
      isStoreUp: isStoreUp() && this.#hasWritten,
    };
    const hold = holdOf(situation);
    if (hold !== this.hold) {
      if (hold === 'mass_loss')
        log.error('too many nodes are silent, so the fleet is frozen; if they are gone, run `llmgw-ctl resume`');
      else log.info({ hold }, hold ? 'placement is on hold' : 'placement goes on');
    }
    this.hold = hold;
    for (const { id } of hold ? [] : overdue(situation)) {
      inventory.find(id).lose();
      log.error({ node: id }, 'a node is lost');
    }
  }

  async #act(): Promise<void> {
    const { inventory, deployments, setbacks, log } = this.parts;
    const { world } = this;
    const { actions, blockers } = plan(world, generateEngineKey);
    // All commands go before anything is awaited, while the fleet is as the plan saw it.
    for (const action of actions) this.#command(action, world);
    this.#noteBlockers(blockers, world);
    setbacks.forgetOld(world.nowMs, (model) => !blockers.has(model), world.settings);
    for (const node of inventory.nodes)
      if (isBeingDrained(node) && node.presence === 'connected' && node.shards.length === 0) node.intent = 'cordoned';

    for (const action of actions) {
      const goal = 'model' in action ? world.goals.find(({ model }) => model === action.model) : undefined;
      if (!goal || !deployments.goals.some((one) => one === goal)) continue;
      if (action.kind === 'prove') await deployments.prove(goal);
      if (action.kind !== 'roll-back') continue;
      log.error({ model: goal.model, cause: action.why }, 'a rollout has failed, and is rolled back');
      await deployments.rollBack(undefined, goal.model, action.why);
    }
  }

  #command(action: Action, { nowMs, settings }: World): void {
    const { inventory, deployments, setbacks, log } = this.parts;
    if (action.kind === 'start') {
      for (const spec of action.specs)
        inventory.find(spec.nodes[spec.rank] ?? '').command({ case: 'start', value: spec }, nowMs);
      const { replicaId, profile, nodes, fabric } = action.specs[0] ?? {};
      log.info({ replica: replicaId, profile, nodes, fabric }, 'starting a replica');
    } else if (action.kind === 'drain' || action.kind === 'stop') {
      const { kind, replica, why } = action;
      // Only the leader has requests to finish.
      const parts = replica.parts.filter(({ shard }) => shard && (kind === 'stop' || shard === replica.leader));
      for (const { node } of parts) inventory.find(node.id).command({ case: kind, value: replica.id }, nowMs);
      log[replica.failure ? 'error' : 'info'](
        { replica: replica.id, cause: why },
        replica.failure ? 'a replica has failed' : `${kind === 'stop' ? 'stopping' : 'draining'} a replica`,
      );
      if (kind === 'drain') return;
      setbacks.note(replica, deployments.goalOf(replica.spec.model), nowMs, settings);
      this.ended = [...this.ended.slice(1 - rememberedReplicas), replica];
    }
  }

  #noteBlockers(blockers: ReadonlyMap<string, Blocker>, { nodes, goals }: World): void {
    const { onUnplaced, log } = this.parts;
    for (const { model, templates } of goals) {
      const blocker = blockers.get(model);
      if (!blocker || blocker === this.blockers.get(model)) continue;
      const verdicts = explain(nodes, templates);
      for (const reason of new Set(verdicts.flatMap((verdict) => verdict.reason ?? []))) onUnplaced(model, reason);
      log.warn(
        { model, blocker, cause: verdicts[0]?.detail },
        'no room for a replica; see `llmgw-ctl explain-placement`',
      );
    }
    this.blockers = blockers;
  }

  #publish(): void {
    const { inventory, deployments, feed } = this.parts;
    feed.publish(placedOf(inventory.nodes, deployments.goals, deployments.appliedAsWritten));
  }
}
