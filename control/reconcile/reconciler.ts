import { defaultBandOf } from '../../common/default-band.js';
import { messageOf } from '../../common/errors.js';
import { generateEngineKey } from '../../common/fleet/engine-key.js';
import type { Logger } from '../../common/logging.js';
import { Serial } from '../../common/serial.js';
import type { CapacityProfiles } from '../capacity/capacity-profiles.js';
import type { Scaling } from '../capacity/scaling.js';
import { tuningsOf } from '../capacity/tunings.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Deployments } from '../catalog/deployments.js';
import type { Executor } from '../fleet/executor.js';
import type { Inventory } from '../fleet/inventory.js';
import type { NodeWatch } from '../fleet/node-watch.js';
import { isBeingDrained } from '../fleet/node.js';
import { fleetTimeMs } from '../fleet/time.js';
import type { EndpointFeed } from '../link/endpoint-feed.js';
import { placedOf } from '../link/placed.js';
import type { ControlMetrics } from '../metrics.js';
import { explain } from '../placement/explain.js';
import { unmatchedDomains } from '../placement/facility.js';
import { Placer } from '../placement/placer.js';
import type { Hold } from './hold.js';
import { plan } from './plan.js';
import type { Setbacks } from './setbacks.js';
import type { Blocker, Earmark, World } from './world.js';

interface Parts {
  readonly catalog: Catalog;
  readonly inventory: Inventory;
  readonly deployments: Deployments;
  readonly profiles: CapacityProfiles;
  readonly scaling: Scaling;
  readonly feed: EndpointFeed;
  readonly setbacks: Setbacks;
  readonly watch: NodeWatch;
  readonly executor: Executor;
  readonly isStoreUp: () => boolean;
  readonly metrics: Pick<ControlMetrics, 'unplaced'>;
  readonly log: Logger;
}

const maxPauseMs = 1000;
const gatherMs = 20;

/** Plans and acts, in rounds: after any news, and every second. */
export class Reconciler {
  blockers: ReadonlyMap<string, Blocker> = new Map();
  earmarks: readonly Earmark[] = [];
  readonly #rounds = new Serial();
  #timer: NodeJS.Timeout | undefined;
  #restsUntilMs: World['restsUntilMs'] = new Map();
  #unmatched = '';
  #isDue = false;
  #isStopped = false;
  #hasWritten = true;

  constructor(private readonly parts: Parts) {}

  get hold(): Hold | undefined {
    return this.parts.watch.hold;
  }

  get world(): World {
    const { catalog, inventory, scaling, setbacks, feed } = this.parts;
    const { bands, default_band } = catalog.config.router.admission;
    return {
      nowMs: fleetTimeMs(),
      random: Math.random,
      settings: catalog.config.fleet,
      policy: catalog.config,
      defaultPriority: defaultBandOf(bands, default_band).priority,
      traffic: feed,
      nodes: inventory.nodes,
      goals: scaling.goals,
      setbacks: setbacks.byModel,
      earmarks: this.earmarks,
      restsUntilMs: this.#restsUntilMs,
      defragFor: new Set(),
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

  /** Resolves when a round that began after this call has ended, with the room that this round is making. */
  runRound(defragFor: ReadonlySet<string> = new Set()): Promise<readonly Earmark[]> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return this.#rounds.run(async () => {
      if (this.#isStopped) return [];
      await this.#round(defragFor);
      clearTimeout(this.#timer);
      this.#timer = setTimeout(
        () => void this.runRound(),
        Math.min(maxPauseMs, this.parts.catalog.config.fleet.heartbeat.ms / 2),
      );
      return this.hold ? [] : this.earmarks;
    });
  }

  stop(): Promise<void> {
    this.#isStopped = true;
    return this.#rounds.run(() => undefined);
  }

  async #round(defragFor: ReadonlySet<string>): Promise<void> {
    const { catalog, inventory, deployments, profiles, watch, isStoreUp, log } = this.parts;
    try {
      if (isStoreUp()) await Promise.all([deployments.catchUp(), profiles.catchUp(), inventory.flush()]);
      this.#hasWritten = true;
    } catch (error) {
      if (this.#hasWritten) log.error({ cause: messageOf(error) }, "cannot store the fleet's changes");
      this.#hasWritten = false;
    }
    watch.review(catalog.config.fleet, isStoreUp() && this.#hasWritten);
    profiles.review();
    if (!this.hold)
      await this.#act(defragFor).catch((error: unknown) =>
        log.error({ cause: messageOf(error) }, 'a round has failed'),
      );
    this.#publish();
  }

  async #act(defragFor: ReadonlySet<string>): Promise<void> {
    const { inventory, deployments, scaling, setbacks, executor, isStoreUp } = this.parts;
    // No shard may run on a node that a restart would not wait for.
    if (!inventory.isStored) return;
    scaling.step(fleetTimeMs());
    const world = { ...this.world, defragFor };
    const { actions, blockers, earmarks, restsUntilMs } = plan(world, generateEngineKey);
    // The lease may have run out while a large plan was made.
    if (!isStoreUp()) return;
    executor.command(actions, world);
    this.earmarks = earmarks.filter(({ isPaidFor }) => isPaidFor);
    this.#restsUntilMs = restsUntilMs;
    this.#noteBlockers(blockers, world);
    this.#noteUnmatched(world);
    setbacks.forgetOld(world.nowMs, world.settings);
    for (const node of inventory.nodes)
      if (isBeingDrained(node) && node.presence === 'connected' && node.shards.length === 0) node.intent = 'cordoned';

    await executor.conclude(actions);
    const { startups } = scaling;
    if (startups.size > 0) await deployments.noteStartups(startups);
  }

  #noteBlockers(blockers: ReadonlyMap<string, Blocker>, world: World): void {
    const { metrics, log } = this.parts;
    const placer = new Placer(world.nodes, world);
    for (const { model, templates } of world.goals) {
      const blocker = blockers.get(model);
      if (!blocker || blocker === this.blockers.get(model)) continue;
      const verdicts = explain(placer.stock, { model, templates });
      for (const reason of new Set(verdicts.flatMap((verdict) => verdict.reason ?? [])))
        metrics.unplaced(model, reason);
      log.warn(
        { model, blocker, cause: verdicts[0]?.detail },
        'no room for a replica; see `llmgw-ctl explain-placement`',
      );
    }
    this.blockers = blockers;
  }

  /** A slip in a domain's name would turn its rule off without a word. */
  #noteUnmatched({ nodes, policy }: World): void {
    const domains = unmatchedDomains(nodes, policy);
    if (domains.length > 0 && domains.join() !== this.#unmatched)
      this.parts.log.warn({ domains }, '`facility` names domains that no node has a label for');
    this.#unmatched = domains.join();
  }

  #publish(): void {
    const { catalog, inventory, deployments, profiles, scaling, setbacks, feed } = this.parts;
    const placed = placedOf(inventory.nodes, scaling.goals, deployments.appliedAsWritten);
    const { target_waiting_per_replica } = catalog.config.router.admission;
    const tunings = catalog.models.flatMap((model) => tuningsOf(model, profiles, target_waiting_per_replica));
    // No request should wait for a model that is not going to start.
    const isHeldUp = (model: string): boolean =>
      this.hold !== undefined ||
      this.blockers.has(model) ||
      fleetTimeMs() < (setbacks.byModel.get(model)?.retryAtMs ?? 0);
    const waking = scaling.waking.filter(({ model }) => !isHeldUp(model));
    feed.publish({ ...placed, tunings, waking, isPartial: inventory.isBlank && this.hold !== undefined });
  }
}
