import type { z } from 'zod';
import type { ModelConfig } from '../../common/config/schema.js';
import { groupBy } from '../../common/group-by.js';
import { sum } from '../../common/sum.js';
import { type Replica, replicasByModel, urlOf } from '../fleet/replica.js';
import type { Fleet } from '../fleet/services.js';
import { explain } from '../placement/explain.js';
import { Placer } from '../placement/placer.js';
import { Spread } from '../placement/spread.js';
import { holdNotes } from '../reconcile/hold.js';
import { departureOf, isServing } from '../reconcile/standing.js';
import type { Goal, World } from '../reconcile/world.js';
import type * as shapes from './fleet-shapes.js';
import { describeNode } from './node-view.js';

type Shape<Name extends keyof typeof shapes> = z.output<(typeof shapes)[Name]>;

/** The fleet at one moment, in the admin API's words. */
export class FleetView {
  readonly #world: World;
  readonly #replicas: Map<string, Replica[]>;

  constructor(private readonly fleet: Fleet) {
    this.#world = fleet.reconciler.world;
    this.#replicas = replicasByModel(this.#world.nodes);
  }

  get nodes(): Shape<'node'>[] {
    return this.fleet.inventory.nodes
      .sort((a, b) => a.id.localeCompare(b.id, 'en', { numeric: true }))
      .map(describeNode);
  }

  get replicas(): Shape<'replica'>[] {
    return [...this.#replicas.values()].flat().map((replica) => this.#replica(replica));
  }

  get models(): Shape<'model'>[] {
    return this.fleet.catalog.models.map((model) => this.#model(model));
  }

  get queues(): Shape<'overview'>['queues'] {
    const lanes = groupBy(
      this.fleet.feed.observations.flatMap(({ queues }) => queues),
      ({ model, band }) => `${model} ${band}`,
    );
    return [...lanes.values()].map((all) => ({
      model: all[0]?.model ?? '',
      band: all[0]?.band ?? '',
      depth: sum(all.map(({ depth }) => depth)),
    }));
  }

  rollout({ model }: Goal): Shape<'rollout'>[] {
    const revisions = (this.fleet.deployments.recordOf(model)?.revisions ?? []).map(
      ({ number, created_at, is_proven, templates, restores }) => ({
        number,
        created_at,
        proven: is_proven,
        profiles: templates.map(({ profile }) => profile),
        note: restores ? `back to revision ${restores.number}: ${restores.why}` : null,
      }),
    );
    return this.fleet.catalog.models
      .filter(({ name }) => name === model)
      .map((one) => ({ ...this.#model(one), revisions }));
  }

  placement(goal: Goal): Shape<'placement'> {
    const { model, templates } = goal;
    const { nodes, setbacks } = this.#world;
    const spread = new Spread(this.#replicas.get(model)?.filter((replica) => !departureOf(replica, goal)));
    const next = new Placer(nodes).find({ templates, spread, failures: setbacks.get(model) });
    return {
      model,
      next: next
        ? {
            profile: next.template.profile,
            fabric: next.fabric || null,
            nodes: next.seats.map(({ host }) => host.node.id),
          }
        : null,
      pools: explain(nodes, templates),
    };
  }

  #replica(replica: Replica): Shape<'replica'> {
    const { id, state, spec, failure } = replica;
    const views = this.fleet.feed.viewsOf(id);
    const doubt = state === 'ready' ? views.find((view) => view && view.condition !== 'ready')?.condition : undefined;
    const departure = departureOf(replica, this.fleet.deployments.goalOf(spec.model) ?? { templates: [] });
    return {
      id,
      model: spec.model,
      state,
      fabric: spec.fabric || null,
      nodes: spec.nodes,
      profile: spec.profile,
      gpu_class: spec.launch?.gpuClass || null,
      gpus: spec.gpuUuids.length * spec.nodes.length,
      url: urlOf(replica) ?? null,
      inflight: sum(views.map((view) => view?.inflight ?? 0)),
      note: failure?.cause ?? (doubt && `a picker finds it ${doubt}`) ?? departure?.why ?? null,
      created_at: new Date(spec.createdAtMs).toISOString(),
    };
  }

  #model({ name, aliases, endpoints }: ModelConfig): Shape<'model'> {
    const { deployments } = this.fleet;
    const [goal, record, replicas] = [
      deployments.goalOf(name),
      deployments.recordOf(name),
      this.#replicas.get(name) ?? [],
    ];
    const present = record?.revisions[0];
    const upToDate = replicas.filter((one) => goal && !departureOf(one, goal) && isServing(one, this.#world)).length;
    const isComplete =
      !goal || (upToDate === goal.replicas && replicas.length === upToDate && (goal.isProven || upToDate === 0));
    return {
      name,
      aliases,
      endpoints: endpoints.length,
      origin: record?.applied ? 'applied' : 'config',
      wanted: goal?.replicas ?? 0,
      ready: replicas.filter(({ state }) => state === 'ready').length,
      up_to_date: upToDate,
      queued: sum(
        this.fleet.feed.observations.flatMap(({ queues }) =>
          queues.map(({ model, depth }) => (model === name ? depth : 0)),
        ),
      ),
      revision: present?.number ?? null,
      ...(isComplete ? { state: 'complete', note: null } : this.#delayOf(goal, upToDate)),
      rolled_back: present?.restores?.is_automatic ? present.restores.why : null,
    };
  }

  #delayOf({ model, templates, fallback, replicas }: Goal, upToDate: number): Pick<Shape<'model'>, 'state' | 'note'> {
    const { hold, blockers } = this.fleet.reconciler;
    if (hold) return { state: 'on_hold', note: holdNotes[hold] };
    if (blockers.get(model) === 'last_replica')
      return {
        state: 'blocked',
        note: 'there is no room for a second replica, so replacing the last would stop the model; make room, or set `allow_downtime`',
      };
    if (blockers.has(model))
      return { state: 'blocked', note: `no room: ${explain(this.#world.nodes, templates)[0]?.detail ?? ''}` };
    const setback = upToDate < replicas ? this.#world.setbacks.get(model) : undefined;
    // A rollout has its own limit on failures, and then goes back.
    const isFailing = setback && !fallback && setback.retryAtMs > this.#world.nowMs && setback.count > 2;
    const { nowMs, settings, traffic } = this.#world;
    const shunned = this.#replicas
      .get(model)
      ?.find(
        ({ id, state, head }) =>
          state === 'ready' && nowMs - head.sinceMs > settings.min_ready.ms + 5000 && !traffic.isRoutable(id),
      );
    const note = shunned
      ? `${shunned.id} is ready, but not every picker finds it healthy`
      : setback && `last failure: ${setback.cause}`;
    return { state: isFailing ? 'failing' : 'progressing', note: note ?? null };
  }
}
