import { create } from '@bufbuild/protobuf';
import { expect, test } from 'vitest';
import { parseConfig } from '../../common/config/load.js';
import { ReportSchema } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import { AgentSession } from './agent-session.js';
import { releaseLaunches } from './downloads.js';
import { LiveNode } from './live-node.js';

const { config } = parseConfig('', 'models: [{ name: m, profiles: [{ name: p, engine: sim }] }]');
const spec = {
  replicaId: 'r',
  nodes: ['a', 'b'],
  address: '192.0.2.1',
  httpPort: 8000,
  launch: { engine: 'sim', source: 'org/m' },
};
const waiting = { state: 'pending', weightsFingerprint: 'one', awaitsPeers: true };

test.each([
  ['is downloading', { state: 'pending' }, []],
  ['has failed', { state: 'failed' }, []],
  ['has not reported', undefined, []],
  ['waits too', waiting, ['a', 'b']],
  ['was let go before a restart', { state: 'loading' }, ['a']],
])('a shard whose peer %s', (_, peer, released) => {
  const told = [];
  const nodes = [waiting, peer].map((status, rank) => {
    const node = new LiveNode(spec.nodes[rank], 'active', false, 0);
    const write = ({ message }) => told.push(node.id + message.value.refusal);
    node.session = new AgentSession({ writable: true, write }, '', '');
    node.take(create(ReportSchema, { shards: status ? [{ ...status, spec: { ...spec, rank } }] : [] }), 0, config);
    return node;
  });
  releaseLaunches(nodes[0], (id) => nodes.find((node) => node.id === id));
  expect(told).toEqual(released);
});

test('a change in the weights that a node holds is news for the planner', () => {
  const node = new LiveNode('a', 'active', false, 0);
  const isNews = (heldWeights) => node.take(create(ReportSchema, { facts: { heldWeights } }), 0, config).hasNews;
  expect([[], [], ['org/m'], ['org/m'], []].map(isNews)).toEqual([true, false, true, false, true]);
});
