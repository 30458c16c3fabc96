import { describe, expect, test } from 'vitest';
import { modelOf, VirtualFleet } from '../../test/harness/virtual-fleet.js';
import { Brake, overdue } from './hold.js';

const whole = { tp: 8 };
const changed = { tp: 8, args: ['--seed', '2'] };
const machines = (count, fabrics = []) => Array.from({ length: count }, (_, i) => ({ id: `n${i}`, fabrics }));

function serving(count, model, fabrics?) {
  const fleet = new VirtualFleet(machines(count, fabrics), model);
  fleet.settle();
  return fleet;
}

/** Settles, and says between which numbers the model's replicas stayed. */
function range(fleet) {
  const [ready, all] = [[], []];
  const { blockers } = fleet.settle(() => {
    ready.push(fleet.homesOf('m').length);
    all.push(fleet.replicas.filter(({ state }) => state === 'ready' || state === 'pending').length);
  });
  return { fewest: Math.min(...ready), most: Math.max(...all), blocker: blockers.get('m') };
}

const seeds = (fleet) => fleet.replicas.map(({ spec }) => spec.launch.args[1]);

describe('a changed profile', () => {
  test.each([
    ['new before old, one at a time, where there is room', 6, { fewest: 3, most: 4 }],
    ['one at a time where the cluster is full', 3, { fewest: 2, most: 3 }],
  ])('rolls out %s', (_, nodes, expected) => {
    const fleet = serving(nodes, modelOf('m', 3, whole));
    fleet.want(modelOf('m', 3, changed));
    expect(range(fleet)).toEqual(expected);
    expect(seeds(fleet)).toEqual(['2', '2', '2']);
    expect(fleet.goals[0].isProven).toBe(true);
  });

  test.each([6, 3])('that does not come up is rolled back, on %i nodes', (nodes) => {
    const fleet = serving(nodes, modelOf('m', 3, whole));
    fleet.fails = ({ launch }) => launch.args.length > 0;
    fleet.want(modelOf('m', 3, changed));
    expect(range(fleet).fewest).toBe(nodes === 3 ? 2 : 3);
    expect(seeds(fleet)).toEqual([undefined, undefined, undefined]);
    expect(fleet.homesOf('m')).toHaveLength(3);
  });

  test('does not take the only replica of a full cluster, unless downtime is allowed', () => {
    const fleet = serving(1, modelOf('m', 1, whole));
    fleet.want(modelOf('m', 1, changed));
    expect(range(fleet)).toEqual({ fewest: 1, most: 1, blocker: 'last_replica' });
    fleet.want(modelOf('m', 1, changed, { allow_downtime: true }));
    fleet.settle();
    expect(seeds(fleet)).toEqual(['2']);
  });

  test('that fits nowhere stops nothing, and is given up once a replica needs rebuilding', () => {
    const fleet = serving(3, modelOf('m', 2, whole));
    fleet.want(modelOf('m', 2, { gpu_class: 'typo' }));
    expect(range(fleet)).toEqual({ fewest: 2, most: 2, blocker: 'no_room' });
    fleet.node('n0').shards = [];
    fleet.settle();
    expect(fleet.homesOf('m')).toHaveLength(2);
  });

  test('keeps the room that it makes from a model that is waiting', () => {
    const fleet = serving(2, modelOf('m', 2, whole));
    fleet.want(modelOf('a-rival', 1, whole), modelOf('m', 2, changed));
    fleet.settle();
    expect(seeds(fleet)).toEqual(['2', '2']);
  });

  test('halts while the pickers cannot reach the new replica, and then goes back', () => {
    const fleet = serving(3, modelOf('m', 2, whole));
    fleet.want(modelOf('m', 2, changed));
    fleet.round();
    fleet.down.add(fleet.replicas.at(-1).id);
    fleet.settle();
    expect(seeds(fleet)).toEqual([undefined, undefined, '2']);
    fleet.nowMs += 180_000;
    expect(range(fleet).fewest).toBe(2);
    expect(seeds(fleet)).toEqual([undefined, undefined]);
  });

  test('reaches a model that is short of room as it is', () => {
    const fleet = serving(3, modelOf('m', 4, whole));
    fleet.want(modelOf('m', 4, changed));
    expect(range(fleet).fewest).toBe(2);
    expect(seeds(fleet)).toEqual(['2', '2', '2']);
  });

  test('that fails does not lose its room to a model that is waiting', () => {
    const fleet = serving(2, modelOf('m', 2, whole));
    fleet.fails = ({ launch }) => launch.args.length > 0;
    fleet.want(modelOf('a-rival', 1, whole), modelOf('m', 2, changed));
    fleet.settle();
    expect(fleet.homesOf('m')).toHaveLength(2);
  });

  test('takes nothing away because the pickers are cut off', () => {
    const fleet = serving(3, modelOf('m', 3, whole));
    fleet.want(modelOf('m', 3, { gpu_class: 'typo' }));
    for (const { id } of fleet.replicas) fleet.down.add(id);
    expect(range(fleet).fewest).toBe(3);
  });

  test('is no change if only its name and priority are new', () => {
    const fleet = serving(2, modelOf('m', 1, whole));
    fleet.want(modelOf('m', 1, { ...whole, name: 'renamed', priority: 7 }));
    expect(fleet.plan().actions.map(({ kind }) => kind)).toEqual(['prove']);
  });
});

describe('a drain', () => {
  test('starts the replacement first, and stops the replica only when its requests have ended', () => {
    const fleet = serving(2, modelOf('m', 1, whole));
    const [{ id }] = fleet.replicas;
    fleet.busy.add(id);
    fleet.node('n0').intent = 'draining';
    expect(range(fleet).fewest).toBe(1);
    expect(fleet.replicas.map(({ state }) => state)).toEqual(['draining', 'ready']);

    // The picker that held them has died, and only the engine knows of them.
    fleet.busy.clear();
    fleet.node('n0').shards = fleet.node('n0').shards.map((shard) => ({ ...shard, requests: 1 }));
    expect(fleet.plan().actions).toEqual([]);
    fleet.nowMs += 3_600_000;
    expect(fleet.plan().actions).toMatchObject([{ kind: 'stop', why: '`drain_timeout` has passed' }]);
  });

  test('without room leaves the model its last replica, unless it is forced', () => {
    const fleet = serving(2, modelOf('m', 2, whole));
    for (const node of fleet.nodes) node.intent = 'draining';
    expect(range(fleet)).toMatchObject({ fewest: 1, blocker: 'last_replica' });
    for (const node of fleet.nodes) node.intent = 'emptying';
    fleet.settle();
    expect(fleet.replicas).toEqual([]);
  });
});

describe('failures', () => {
  test('are retried later and later, and on other nodes', () => {
    const fleet = new VirtualFleet(machines(2), modelOf('m', 1));
    const starts = [];
    fleet.fails = ({ nodes }) => starts.push({ node: nodes[0], atMs: fleet.nowMs }) > 0;
    while (fleet.nowMs < 3_600_000) fleet.round();
    const gaps = starts.slice(1).map(({ atMs }, i) => atMs - starts[i].atMs);
    expect(gaps).toEqual(gaps.toSorted((a, b) => a - b));
    expect([gaps[0], gaps.at(-1)]).toEqual([20_000, 310_000]);
    expect(starts.slice(0, 3).map(({ node }) => node)).toEqual(['n0', 'n1', 'n0']);
  });

  const crash = (node) => (node.shards = node.shards.map((shard) => ({ ...shard, state: 'failed' })));

  test('do not give room to one that is waiting', () => {
    const fleet = serving(1, modelOf('m', 1, whole));
    fleet.goals = [...new VirtualFleet([], modelOf('a-rival', 1, whole)).goals, ...fleet.goals];
    for (let i = 0; i < 6; i++) {
      crash(fleet.node('n0'));
      for (let rounds = 0; rounds < 10; rounds++) fleet.round();
      expect(fleet.homesOf('m')).toEqual(['n0']);
    }
  });

  test('of many replicas at once count as one', () => {
    const fleet = serving(1, modelOf('m', 8));
    crash(fleet.node('n0'));
    fleet.round();
    expect(fleet.setbacks.byModel.get('m').retryAtMs - fleet.nowMs).toBe(2000);
  });

  test('of the preferred profile let the next one serve', () => {
    const profiles = [
      { name: 'broken', engine: 'sim', gpu_class: 'h100', args: ['--bad'], priority: 200 },
      { name: 'plain', engine: 'sim', gpu_class: 'h100' },
    ];
    const fleet = new VirtualFleet(machines(1), modelOf('m', 1, {}, { profiles }));
    fleet.fails = ({ profile }) => profile === 'broken';
    fleet.settle();
    expect(fleet.replicas).toMatchObject([{ state: 'ready', spec: { profile: 'plain' } }]);
  });

  test("a replica whose leader's agent is away across a restart of control is replaced before it is stopped", () => {
    const fleet = serving(4, modelOf('m', 1, { nodes: 2, tp: 16 }), ['ib']);
    Object.assign(fleet.node('n0'), { facts: undefined, shards: [], presence: 'lost' });
    const kinds = [];
    for (let i = 0; i < 6; i++) kinds.push(...fleet.round().actions.map(({ kind }) => kind));
    expect(kinds).toEqual(['start', 'drain', 'stop']);
  });

  test('ports that flap all over a fabric take no replica that still serves and has nowhere to go', () => {
    const fleet = serving(4, modelOf('m', 2, { nodes: 2, tp: 16 }), ['ib']);
    for (const node of fleet.nodes) node.quarantine.causes.set('mlx5_0:1', 'it was down');
    expect(range(fleet)).toMatchObject({ fewest: 2, blocker: 'no_room' });
  });

  test('a dead worker fails its whole replica', () => {
    const fleet = serving(3, modelOf('m', 1, { nodes: 2, tp: 16 }), ['ib']);
    fleet.node('n1').shards = fleet
      .node('n1')
      .shards.map((shard) => ({ ...shard, state: 'failed', failure: 'it crashed' }));
    expect(fleet.round().actions[0]).toMatchObject({ kind: 'stop', why: 'n1: it crashed' });
    fleet.settle();
    expect(fleet.homesOf('m')).toEqual(['n0+n2']);
  });

  test("a silent node's replica is left alone while it serves, and replaced at once when it does not", () => {
    const fleet = serving(2, modelOf('m', 1, whole));
    fleet.node('n0').presence = 'silent';
    expect(fleet.plan().actions).toEqual([]);
    fleet.down.add(fleet.replicas[0].id);
    expect(fleet.plan().actions.map(({ kind }) => kind)).toEqual(['stop', 'start']);
  });

  test("a lost node's replica serves until another does, and is not a duplicate for long when the node returns", () => {
    const fleet = serving(2, modelOf('m', 1, whole));
    const [node, { shards }] = [fleet.node('n0'), fleet.node('n0')];
    node.lose();
    expect(range(fleet).fewest).toBe(1);
    expect(fleet.homesOf('m')).toEqual(['n1']);
    Object.assign(node, { presence: 'connected', shards });
    expect(range(fleet).fewest).toBe(1);
    expect(fleet.replicas).toHaveLength(1);
  });

  test('a replica leaves a GPU that is quarantined', () => {
    const fleet = serving(1, modelOf('m', 1));
    fleet.node('n0').quarantine.causes.set('GPU-n0-0', 'Xid 48');
    expect(range(fleet).fewest).toBe(1);
    expect(fleet.replicas.map(({ spec }) => spec.gpuUuids)).toEqual([['GPU-n0-1']]);
  });
});

describe('control holds back', () => {
  const holdOf = (given) => new Brake(0, 0).holdOf(given);

  function situation(total, silent, more = {}) {
    const fleet = new VirtualFleet(machines(total));
    for (const node of fleet.nodes.slice(0, silent)) node.presence = 'silent';
    return { ...fleet.world, nowMs: 61_000, isStoreUp: true, ...more };
  }

  test.each([
    [10, 4, undefined],
    [10, 5, 'mass_loss'],
    [2, 1, undefined],
    [2, 2, 'mass_loss'],
    [0, 0, undefined],
  ])('with %i nodes of which %i are silent: %s', (total, silent, hold) =>
    expect(holdOf(situation(total, silent))).toBe(hold),
  );

  test('not for nodes that were cordoned before they went', () => {
    const given = situation(10, 6);
    for (const node of given.nodes.slice(0, 5)) node.intent = 'cordoned';
    expect(holdOf(given)).toBeUndefined();
  });

  test('while a partition heals, until the last nodes have had their time', () => {
    const brake = new Brake(0, 0);
    const holds = [
      [10, 61],
      [4, 62],
      [1, 120],
      [1, 121],
    ].map(([silent, seconds]) => brake.holdOf(situation(10, silent, { nowMs: seconds * 1000 })));
    expect(holds).toEqual(['mass_loss', 'mass_loss', 'mass_loss', undefined]);
  });

  test('while the database is down', () => expect(holdOf(situation(1, 0, { isStoreUp: false }))).toBe('store_down'));

  test('after its start, until the known nodes have reported or the grace is over', () => {
    const given = situation(5, 1, { nowMs: 1000 });
    expect([holdOf(given), overdue(given)]).toEqual([undefined, []]);
    given.nodes[0].facts = undefined;
    expect(holdOf(given)).toBe('restart_grace');
    expect(holdOf({ ...given, nowMs: 60_000 })).toBeUndefined();
    expect(overdue(given)).toEqual([given.nodes[0]]);
  });
});
