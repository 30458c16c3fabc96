import { expect, test } from 'vitest';
import { modelTable, nodeTable, replicaTable } from './fleet-tables.js';

test('roles and adapters have a column only where there are any', () => {
  const replicas = (role) =>
    replicaTable(
      [null, role].map((one) => ({ id: 'r', nodes: [], role: one })),
      [],
    );
  const models = (adapters) => modelTable([{ name: 'm', revision: null, stale_capacity: [], adapters }]);
  expect(replicas('prefill')).toMatch(/ROLE.*prefill/s);
  expect(models([...'abcde'])).toMatch(/ADAPTERS.*a,b,c and 2 more/s);
  expect(replicas(null) + models([])).not.toMatch(/ROLE|ADAPTERS/);
});

test('a list of replicas names the nodes that are yet to report, and no other silent ones', () => {
  const others = [
    { id: 'lost', state: 'lost', heard_at: null },
    { id: 'heard', state: 'unreachable', heard_at: '2030-01-01T00:00:00.000Z' },
  ];
  const nodes = [...others, { id: 'unheard', state: 'unreachable', heard_at: null }];
  expect(replicaTable([{ id: 'r-1', nodes: [] }], nodes)).toMatch(/r-1.*have not reported.*: unheard\.$/s);
  expect(replicaTable([], others)).toBe('No replica is placed.');
});

test("a node's notes name a card's heat, and not its power cap", () => {
  const gpus = [['power_cap'], ['power_cap', 'heat']].map((throttled_by) => ({ class: 'h200-140g', throttled_by }));
  expect(nodeTable([{ id: 'n', fabrics: [], gpus, replicas: [], problems: [] }])).toMatch(/ {2}throttled by heat$/);
});
