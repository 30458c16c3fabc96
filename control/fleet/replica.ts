import { formatAddress } from '../../common/address.js';
import type { ShardState } from '../../common/fleet/shard-state.js';
import type { ShardSpec } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { Node, Shard } from './node.js';

/** Put together from what the nodes report, and stored nowhere. */
export interface Replica {
  readonly id: string;
  /** Of any of its shards, for what they share. */
  readonly spec: ShardSpec;
  readonly state: ShardState;
  /** By rank. A node that is not known is left out. */
  readonly parts: readonly Part[];
  readonly leader: Shard | undefined;
  readonly failure?: { readonly node: string; readonly cause: string };
}

interface Part {
  readonly node: Node;
  readonly shard: Shard | undefined;
}

/** Oldest first. */
export function replicasOf(nodes: readonly Node[]): Replica[] {
  const nodesById = new Map(nodes.map((node) => [node.id, node]));
  const specs = new Map(nodes.flatMap(({ shards }) => shards.map(({ spec }) => [spec.replicaId, spec])));
  return [...specs.values()]
    .sort((a, b) => a.createdAtMs - b.createdAtMs || (a.replicaId < b.replicaId ? -1 : 1))
    .map((spec) => assemble(spec, nodesById));
}

function assemble(spec: ShardSpec, nodes: ReadonlyMap<string, Node>): Replica {
  const id = spec.replicaId;
  const parts = spec.nodes
    .flatMap((name) => nodes.get(name) ?? [])
    .map((node) => ({ node, shard: node.shards.find((one) => one.spec.replicaId === id) }));
  const leader = parts.find(({ shard }) => shard?.spec.rank === 0)?.shard;
  const replica = { id, spec, parts, leader };
  if (parts.some(({ shard }) => shard?.state === 'stopping')) return { ...replica, state: 'stopping' };

  // A node that is silent may still have its shard.
  const broken =
    parts.find(({ shard }) => shard?.state === 'failed') ??
    parts.find(({ node, shard }) => !shard && node.presence !== 'silent' && (node.facts !== undefined || !leader));
  const removed = spec.nodes.find((name) => !nodes.has(name));
  const node = broken?.node.id ?? removed;
  if (node === undefined) return { ...replica, state: leader?.state ?? 'pending' };
  return { ...replica, state: 'failed', failure: { node, cause: broken?.shard?.failure ?? 'its shard is gone' } };
}

export function urlOf({ spec: { address, httpPort } }: Shard): string {
  return `http://${formatAddress({ host: address, port: httpPort })}`;
}
