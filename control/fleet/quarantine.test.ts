import { clone } from '@bufbuild/protobuf';
import { expect, test } from 'vitest';
import { NodeFactsSchema } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import { nodeOf } from '../../test/harness/virtual-fleet.js';
import { Quarantine } from './quarantine.js';

function watched(inUse = []) {
  const quarantine = new Quarantine();
  const see = (atMs, spoil = () => {}) => {
    const facts = clone(NodeFactsSchema, nodeOf({ id: 'a', gpus: 2, fabrics: ['ib'] }).facts);
    spoil(facts);
    quarantine.review(facts, inUse, atMs, 100);
    return [...quarantine.causes.values()];
  };
  return { quarantine, see };
}

const portDown = (facts) => (facts.ports[0].isActive = false);

test.each([
  ['GPU 1: Xid 48', (facts) => (facts.gpus[1].faults = ['Xid 48'])],
  ['GPU-a-1 has vanished', (facts) => facts.gpus.pop()],
  ['port mlx5_0:1 is down', portDown],
])('%s, and it stays out until it has been well for long enough', (cause, spoil) => {
  const { see } = watched();
  expect([see(0), see(10, spoil), see(20), see(100, spoil), see(110), see(209), see(210)]).toEqual([
    [],
    ...Array(5).fill([cause]),
    [],
  ]);
});

test('a port that was never up is only unused, unless a shard counts on it', () => {
  expect(watched().see(0, portDown)).toEqual([]);
  expect(watched(['mlx5_0:1']).see(0, portDown)).toEqual(['port mlx5_0:1 is down']);
});

test('an agent that starts while nvidia-smi hangs does not cost its engines their GPUs', () => {
  const { see } = watched(['GPU-a-0']);
  expect([see(0), see(1, (facts) => (facts.gpus = []))]).toEqual([[], []]);
});
