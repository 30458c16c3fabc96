import { create } from '@bufbuild/protobuf';
import { expect, test } from 'vitest';
import { parseConfig } from '../../common/config/load.js';
import { ReportSchema, ShardSpecSchema } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import { AgentSession } from './agent-session.js';
import { LiveNode } from './live-node.js';
import { fabricsOf } from './node.js';

const { config } = parseConfig(
  '',
  "fabrics: [{ name: ib-b, gid_prefix: 'fec0:0:0:b' }]\nmodels: [{ name: m, profiles: [{ name: p, engine: sim }] }]",
);
const spec = create(ShardSpecSchema, {
  replicaId: 'r',
  nodes: ['a'],
  address: '192.0.2.1',
  httpPort: 8000,
  launch: { engine: 'sim' },
});

function connected() {
  const node = new LiveNode('a', 'active', false, 0);
  node.session = new AgentSession({ writable: false }, '', '');
  const report = (fields) =>
    node.take(create(ReportSchema, fields), 0, config) && node.shards.map(({ state }) => state);
  return { node, report };
}

test('a report that crossed a command on its way does not undo it', () => {
  const { node, report } = connected();
  node.command({ case: 'start', value: spec }, 0);
  expect(report({ commandsSeen: 0 })).toEqual(['pending']);
  expect(report({ commandsSeen: 1, shards: [{ spec, state: 'ready' }] })).toEqual(['ready']);
  node.command({ case: 'drain', value: 'r' }, 0);
  expect(report({ commandsSeen: 1, shards: [{ spec, state: 'ready' }] })).toEqual(['draining']);
  expect(report({ commandsSeen: 2 })).toEqual([]);
});

test.each([
  { nodes: ['b'] },
  { replicaId: '../r' },
  { address: 'not an address' },
  { httpPort: 0 },
  { httpPort: 70_000 },
  { launch: { engine: 'constructor' } },
])('a shard that is not its own or cannot be used is left out: %j', (fields) =>
  expect(
    connected().report({ shards: [{ spec: { ...spec, $typeName: undefined, ...fields }, state: 'ready' }] }),
  ).toEqual([]),
);

test("control's table names the fabrics that the agent could not, and no others", () => {
  const { node, report } = connected();
  const gidPrefix = 'fec0:0000:0000:000b';
  report({
    facts: {
      ports: [
        { fabric: 'unknown', gidPrefix },
        { fabric: 'ib-a', gidPrefix },
        { fabric: 'unknown', gidPrefix: '' },
      ],
    },
  });
  expect(fabricsOf(node)).toEqual(['ib-a', 'ib-b', 'unknown']);
});
