import { groupBy } from '../../common/group-by.js';
import { type Replica, replicasOf } from '../fleet/replica.js';
import { Placer } from '../placement/placer.js';
import { ModelPlan } from './model-plan.js';
import { endOf } from './standing.js';
import type { Action, Goal, Plan, World } from './world.js';

/** The next steps from the fleet as it is towards the goals. It keeps nothing, so a restart of control loses no progress. */
export function plan(world: World, newEngineKey: () => string): Plan {
  const replicas = replicasOf(world.nodes);
  const endings = new Map(replicas.map((replica) => [replica, endOf(replica, world)]));
  const stops = replicas.flatMap((replica): Action[] => {
    const why = endings.get(replica);
    const isTold = replica.parts.every(({ shard }) => !shard || shard.state === 'stopping');
    return why === undefined || isTold ? [] : [{ kind: 'stop', replica, why }];
  });

  const byModel = groupBy(replicas, ({ spec }) => spec.model);
  const wanted = new Set(world.goals.map(({ model }) => model));
  const unwanted = [...byModel.keys()].filter((model) => !wanted.has(model)).map(goalOfRemoved);
  const bench = { world, placer: new Placer(world.nodes), nextSerial: serialsFor(replicas, world), newEngineKey };
  const plans = [...world.goals, ...unwanted].map((goal) => {
    const all = byModel.get(goal.model) ?? [];
    const isOutgoing = (replica: Replica): boolean =>
      endings.get(replica) !== undefined || replica.state === 'draining';
    return new ModelPlan(
      goal,
      all.filter((replica) => !isOutgoing(replica)),
      all.filter(isOutgoing),
      bench,
    );
  });

  // Small replicas can fit round large ones, and not the other way.
  plans.sort((a, b) => b.claim - a.claim || sizeOf(b.goal) - sizeOf(a.goal));
  for (const one of plans) one.run();
  return {
    actions: [...stops, ...plans.flatMap(({ actions }) => actions)],
    blockers: new Map(plans.flatMap(({ goal, blocker }) => (blocker ? [[goal.model, blocker]] : []))),
  };
}

function goalOfRemoved(model: string): Goal {
  return { model, replicas: 0, templates: [], allowsDowntime: true, isProven: true, fallback: undefined };
}

function sizeOf({ templates }: Goal): number {
  return Math.max(0, ...templates.map(({ launch }) => launch.nodes * launch.gpusPerNode));
}

function serialsFor(replicas: readonly Replica[], { random }: World): () => number {
  const used = new Set(replicas.map(({ id }) => parseInt(id.slice(-6), 16)));
  return () => {
    let serial = Math.floor(random() * 2 ** 24);
    while (used.has(serial)) serial = (serial + 1) % 2 ** 24;
    used.add(serial);
    return serial;
  };
}
