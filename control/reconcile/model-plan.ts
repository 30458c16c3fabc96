import type { ShardSpec } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { Replica } from '../fleet/replica.js';
import type { Placer } from '../placement/placer.js';
import { specsOf } from '../placement/specs.js';
import { Spread } from '../placement/spread.js';
import { type Departure, departureOf, departures, endOf, isServing } from './standing.js';
import { templateOf } from '../placement/template.js';
import type { Action, Blocker, Goal, World } from './world.js';

type Leaver = Departure & { readonly replica: Replica };

interface Bench {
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
      if (why !== undefined || replica.state === 'draining') this.#isFreeingRoom ||= !isStuck(replica, bench.world);
      else if (departure) this.#leavers.push({ ...departure, replica });
      else this.#keepers.push(replica);
    }
  }

  /** Who is first to any room. A model that is being replaced or rebuilt may have made that room itself. */
  get claim(): number {
    const { model, isProven, hasServed } = this.goal;
    const isRecovering = hasServed && (!isProven || this.#isFreeingRoom || this.bench.world.setbacks.has(model));
    return isRecovering || this.#leavers.length > 0 ? 2 : Number(hasServed);
  }

  /** `isContested` says that a model with an earlier claim lacks room, and might take any that this one makes. */
  run(isContested: boolean): void {
    const { goal } = this;
    const { nowMs, setbacks } = this.bench.world;
    const why = this.#rolloutFailure();
    if (why !== undefined) {
      this.actions.push({ kind: 'roll-back', goal, why });
      this.#placeMissing();
      return;
    }

    this.#retireSurplus();
    this.#retireReplaced();
    // While it backs off, it only keeps the room from others. A failure that this round has found is not among the setbacks yet.
    const { starts, hasRoom } = this.#placeMissing();
    if (nowMs < (setbacks.get(goal.model)?.retryAtMs ?? 0) || this.replicas.some(({ failure }) => failure)) {
      this.#retireFirst(({ kind }) => kind === 'forced');
      return;
    }
    this.actions.push(...starts);
    const isAllThatFit = starts.length === 0 && this.#leavers.length === 0 && this.#keepers.length > 0;
    if (!goal.isProven && isAllThatFit && this.#servingKeepers === this.#keepers.length)
      this.actions.push({ kind: 'prove', goal });
    if (!hasRoom) this.#withoutRoom(starts.length > 0, isContested);
  }

  #rolloutFailure(): string | undefined {
    const { model, fallback } = this.goal;
    const { settings, setbacks, traffic } = this.bench.world;
    if (!fallback) return undefined;
    const setback = setbacks.get(model);
    if (setback && setback.ofRollout >= settings.rollout_failures) return setback.cause;
    const shunned = this.#keepers.find(
      ({ id, state, spec }) =>
        state === 'ready' && !templateOf(spec.launch, fallback) && traffic.doubtedForMs(id) >= spec.stallLimitMs,
    );
    return shunned && `${shunned.id} is ready, but the pickers cannot use it`;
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
    while (this.#retireFirst(({ replica }) => replica.state !== 'ready'));
    const urgency = ({ kind, replica }: Leaver): number =>
      traffic.isRoutable(replica.id) ? departures.indexOf(kind) : -1;
    this.#leavers.sort((a, b) => urgency(a) - urgency(b));
    const needed = this.goal.replicas - this.#servingKeepers;
    while (this.#leavers.length > needed && this.#retireFirst(() => true));
  }

  /** Of those that are only outdated, one is replaced at a time. */
  #placeMissing(): { starts: Action[]; hasRoom: boolean } {
    const { model, templates, replicas: wanted } = this.goal;
    const { world, placer, nextSerial, newEngineKey } = this.bench;
    const outdated = this.#leavers.filter(({ kind }) => kind === 'outdated').length;
    const missing = wanted - Math.max(0, outdated - 1) - this.#keepers.length;
    const starts: Action[] = [];
    if (missing <= 0) return { starts, hasRoom: true };

    const spread = new Spread(this.#keepers);
    const wish = { templates, spread, failures: world.setbacks.get(model) };
    // Envoy can retry only among replicas that take the same key.
    const apiKey = this.replicas[0]?.spec.apiKey ?? newEngineKey();
    while (starts.length < missing) {
      const placement = placer.find(wish);
      if (!placement) break;
      const specs = specsOf(placement, { model, apiKey, serial: nextSerial(), nowMs: world.nowMs });
      placer.take(specs);
      const nodes = placement.seats.map(({ host }) => host.node);
      spread.add(nodes, placement.fabric);
      starts.push({ kind: 'start', specs });
    }
    return { starts, hasRoom: starts.length === missing };
  }

  /** Takes one leaver away early, once the last such step has run its course. */
  #withoutRoom(hasStarted: boolean, isContested: boolean): void {
    const { templates, fallback, allowsDowntime, replicas: wanted } = this.goal;
    const { placer, world } = this.bench;
    if (this.#retireFirst(({ kind }) => kind === 'forced')) return;
    if (this.#isFreeingRoom || hasStarted || this.#servingKeepers < this.#keepers.length) return;

    const serving = this.#keepers.length + this.#leavers.length;
    if (fallback && serving < wanted && placer.fitsWithout([], fallback)) {
      this.actions.push({
        kind: 'roll-back',
        goal: this.goal,
        why: 'a replica is missing, and only the earlier profiles fit',
      });
      return;
    }
    const helpsWithOthers = allowsDowntime && placer.fitsWithout(this.#leavers.flatMap(shardSpecsOf), templates);
    const isWorthIt = (leaver: Leaver): boolean =>
      leaver.kind === 'evicted' ||
      (leaver.kind === 'faulty' && !world.traffic.isRoutable(leaver.replica.id)) ||
      helpsWithOthers ||
      ((serving >= wanted || !isContested) && placer.fitsWithout(shardSpecsOf(leaver), templates));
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

/** A process in a hung driver cannot be killed, and its room is not worth waiting for. */
function isStuck({ state, head }: Replica, { nowMs }: World): boolean {
  return state === 'stopping' && nowMs - head.sinceMs > 600_000;
}

function shardSpecsOf({ replica }: Leaver): ShardSpec[] {
  return replica.parts.flatMap(({ shard }) => shard?.spec ?? []);
}
