/**
 * In the order of a shard's life. It is `pending` while it waits for its GPUs, weights or leader, `starting` while its
 * sidecars start, and `loading` until it serves. A shard that `failed` is killed, and stays listed until control has seen it.
 * One that has stopped is not listed at all, so whatever is not listed is free.
 */
export const shardStates = ['pending', 'starting', 'loading', 'ready', 'draining', 'failed', 'stopping'] as const;
export type ShardState = (typeof shardStates)[number];

/** A shard's state only ever moves on, which is what makes a repeated command harmless. */
export function isBefore(state: ShardState, other: ShardState): boolean {
  return shardStates.indexOf(state) < shardStates.indexOf(other);
}
