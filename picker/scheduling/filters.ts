import type { Candidate, Health } from './candidate.js';

/** A hard constraint. */
export type Filter = (candidate: Candidate) => boolean;

export function inHealth(health: Health): Filter {
  return (candidate) => candidate.health === health;
}

/** Pinning is for looking at one replica, so it reaches a suspect one too. */
export function pinnedTo(replicaId: string): Filter {
  return (candidate) => candidate.id === replicaId && candidate.health !== 'down';
}
