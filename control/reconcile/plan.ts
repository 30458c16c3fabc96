import { type Replica, replicasByModel } from '../fleet/replica.js';
import { Placer } from '../placement/placer.js';
import { ModelPlan } from './model-plan.js';
import type { Goal, Plan, World } from './world.js';

/** The next steps from the fleet as it is towards the goals. It keeps nothing, so a restart of control loses no progress. */
export function plan(world: World, newEngineKey: () => string): Plan {
  const byModel = replicasByModel(world.nodes);
  const wanted = new Set(world.goals.map(({ model }) => model));
  const unwanted = [...byModel.keys()].filter((model) => !wanted.has(model)).map(goalOfRemoved);
  const bench = { world, placer: new Placer(world.nodes), nextSerial: serialsFor(byModel, world), newEngineKey };
  const plans = [...world.goals, ...unwanted].map((goal) => new ModelPlan(goal, byModel.get(goal.model) ?? [], bench));

  // Small replicas can fit round large ones, and not the other way.
  plans.sort((a, b) => b.claim - a.claim || sizeOf(b.goal) - sizeOf(a.goal));
  let isContested = false;
  for (const one of plans) {
    one.run(isContested);
    isContested ||= one.blocker !== undefined;
  }
  return {
    actions: plans.flatMap(({ actions }) => actions),
    blockers: new Map(plans.flatMap(({ goal, blocker }) => (blocker ? [[goal.model, blocker]] : []))),
  };
}

function goalOfRemoved(model: string): Goal {
  return {
    model,
    replicas: 0,
    revision: 0,
    templates: [],
    allowsDowntime: true,
    isProven: true,
    hasServed: true,
    fallback: undefined,
  };
}

function sizeOf({ templates }: Goal): number {
  return Math.max(0, ...templates.map(({ launch }) => launch.nodes * launch.gpusPerNode));
}

function serialsFor(byModel: ReadonlyMap<string, readonly Replica[]>, { random }: World): () => number {
  let used: Set<number> | undefined;
  return () => {
    used ??= new Set([...byModel.values()].flat().map(({ id }) => parseInt(id.slice(-6), 16)));
    let serial = Math.floor(random() * 2 ** 24);
    while (used.has(serial)) serial = (serial + 1) % 2 ** 24;
    used.add(serial);
    return serial;
  };
}
