import type { ShardSpec } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { Replica } from '../fleet/replica.js';
import type { Placer } from '../placement/placer.js';
import { specsOf } from '../placement/specs.js';
import { Spread } from '../placement/spread.js';
import { type Departure, departureOf, departures, endOf, isServing } from './standing.js';
import type { Action, Blocker, Goal, World } from './world.js';

type Leaver = Departure & { readonly replica: Replica };

export interface Bench {
  readonly world: World;
  readonly placer: Placer;
  /** 24 bits that no replica has. */
  readonly nextSerial: () => number;
  readonly newEngineKey: () => string;
}

/**
 * One round's steps for one model. Its replicas are keepers, which are as wanted, and leavers, which must go. A leaver goes
 * when a keeper serves in its place, and sooner only if there is no room for that.
 */
export class ModelPlan {
  readonly actions: Action[] = [];
  blocker: Blocker | undefined;
  #keepers: Replica[] = [];
  #leavers: Leaver[] = [];

  /** Whether some replica is on its way out. */
  #isFreeingRoom = false;

  constructor(
    readonly goal: Goal,
    private readonly replicas: readonly Replica[],
    private readonly bench: Bench,
  ) {
    for (const replica of replicas) {
      const why = endOf(replica, bench.world);
      const isUntold = replica.parts.some(({ shard }) => shard && shard.state !== 'stopping');
      if (why !== undefined && isUntold) this.actions.push({ kind: 'stop', replica, why });

      const departure = departureOf(replica, goal);
      if (why !== undefined || replica.state === 'draining') this.#isFreeingRoom = true;
      else if (departure) this.#leavers.push({ ...departure, replica });
      else this.#keepers.push(replica);
    }
  }

  /** Who is first to any room. A model in mid-replacement may have made that room itself. */
  get claim(): number {
    const { isProven, fallback } = this.goal;
    const isRolling = !isProven && (fallback !== undefined || this.replicas.length > 0);
    return isRolling || this.#leavers.length > 0 ? 2 : Number(isProven);
  }

  run(): void {
    const { model, fallback, isProven, replicas: wanted } = this.goal;
    const { nowMs, settings, setbacks } = this.bench.world;
    const setback = setbacks.get(model);
    if (fallback && setback && setback.ofRollout >= settings.rollout_failures) {
      this.actions.push({ kind: 'roll-back', model, why: setback.cause });
      return;
    }
    if (!isProven && wanted > 0 && this.#leavers.length === 0 && this.#servingKeepers >= wanted)
      this.actions.push({ kind: 'prove', model });

    this.#retireSurplus();
    this.#retireReplaced();
    // A failure that this round has found is not among the setbacks yet.
    const isBackingOff = nowMs < (setback?.retryAtMs ?? 0) || this.replicas.some(({ failure }) => failure);
    if (isBackingOff) this.#retireFirst(({ kind }) => kind === 'forced');
    else if (!this.#startMissing()) this.#withoutRoom();
  }

  get #servingKeepers(): number {
    return this.#keepers.filter((replica) => isServing(replica, this.bench.world)).length;
  }

  #retireSurplus(): void {
    const progress = (replica: Replica): number =>
      Number(replica.state === 'ready') + Number(isServing(replica, this.bench.world));
    const cordons = ({ parts }: Replica): number => parts.filter(({ node }) => node.intent !== 'active').length;
    this.#keepers.sort((a, b) => progress(b) - progress(a) || cordons(a) - cordons(b));
    for (const replica of this.#keepers.splice(this.goal.replicas)) this.#retire(replica, 'it is one too many');
  }

  #retireReplaced(): void {
    const { traffic } = this.bench.world;
    // One that is of no use to anyone need not wait.
    const isUseless = ({ replica }: Leaver): boolean => replica.state !== 'ready' || traffic.isDown(replica.id);
    while (this.#retireFirst(isUseless));
    const urgency = ({ kind, replica }: Leaver): number =>
      traffic.isRoutable(replica.id) ? departures.indexOf(kind) : -1;
    this.#leavers.sort((a, b) => urgency(a) - urgency(b));
    const needed = this.goal.replicas - this.#servingKeepers;
    while (this.#leavers.length > needed && this.#retireFirst(() => true));
  }

  /** Says whether there was room for all. Of those that are only outdated, one is replaced at a time. */
  #startMissing(): boolean {
    const { model, templates, replicas: wanted } = this.goal;
    const { world, placer, nextSerial, newEngineKey } = this.bench;
    const outdated = this.#leavers.filter(({ kind }) => kind === 'outdated').length;
    const missing = wanted - Math.max(0, outdated - 1) - this.#keepers.length;
    if (missing <= 0) return true;

    const spread = new Spread();
    for (const { parts, spec } of this.#keepers)
      spread.add(
        parts.map(({ node }) => node),
        spec.fabric,
      );
    const wish = { templates, spread, failures: world.setbacks.get(model)?.byNode ?? new Map<string, number>() };
    // Envoy can retry only among replicas that take the same key.
    const apiKey = this.replicas[0]?.spec.apiKey ?? newEngineKey();
    for (let started = 0; started < missing; started++) {
      const placement = placer.find(wish);
      if (!placement) return false;
      const specs = specsOf(placement, { model, apiKey, serial: nextSerial(), nowMs: world.nowMs });
      placer.take(specs);
      spread.add(
        placement.seats.map(({ host }) => host.node),
        placement.fabric,
      );
      this.actions.push({ kind: 'start', specs });
    }
    return true;
  }

  /** Takes one leaver away early, once the last such step has run its course. */
  #withoutRoom(): void {
    const { model, templates, fallback, allowsDowntime, replicas: wanted } = this.goal;
    const { placer, world } = this.bench;
    if (this.#retireFirst(({ kind }) => kind === 'forced')) return;
    const isComing =
      this.actions.some(({ kind }) => kind === 'start') || this.#keepers.some((one) => !isServing(one, world));
    if (this.#isFreeingRoom || isComing) return;

    const serving = this.#keepers.length + this.#leavers.length;
    if (fallback && serving < wanted && placer.fitsWithout([], fallback)) {
      this.actions.push({ kind: 'roll-back', model, why: 'a replica is missing, and only the earlier profiles fit' });
      return;
    }
    const helpsWithOthers = allowsDowntime && placer.fitsWithout(this.#leavers.flatMap(shardSpecsOf), templates);
    const isWorthIt = (leaver: Leaver): boolean =>
      leaver.kind === 'evicted' ||
      helpsWithOthers ||
      (serving >= wanted && placer.fitsWithout(shardSpecsOf(leaver), templates));
    if (serving > 1 || allowsDowntime) this.blocker = this.#retireFirst(isWorthIt) ? undefined : 'no_room';
    else this.blocker = this.#leavers.some(isWorthIt) ? 'last_replica' : 'no_room';
  }

  #retireFirst(isDue: (leaver: Leaver) => boolean): boolean {
    const leaver = this.#leavers.find(isDue);
    if (!leaver) return false;
    this.#leavers = this.#leavers.filter((one) => one !== leaver);
    this.#retire(leaver.replica, leaver.why);
    return true;
  }

  /** One that was never ready has no request. */
  #retire(replica: Replica, why: string): void {
    this.actions.push({ kind: replica.state === 'ready' ? 'drain' : 'stop', replica, why });
    this.#isFreeingRoom = true;
  }
}

function shardSpecsOf({ replica }: Leaver): ShardSpec[] {
  return replica.parts.flatMap(({ shard }) => shard?.spec ?? []);
}
