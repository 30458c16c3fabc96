import { mix } from '../../../common/random.js';
import type { Replica } from '../../endpoints/replica.js';
import { sizeOf } from '../shortlist.js';

/** A share of the mean is under one request on a quiet fleet, where a few more do no harm. */
const harmlessRequests = 4;

/**
 * Consistent hashing with bounded loads, in its rendezvous form: a session ranks the replicas by a hash of both, and lives on
 * the first whose load is within `loadFactor` of its share. When a replica comes or goes, only its own sessions move.
 */
export function sessionHome(session: number, replicas: readonly Replica[], loadFactor: number): Replica | undefined {
  let [requests, size] = [1, 0];
  for (const replica of replicas) {
    requests += replica.load.requests;
    size += sizeOf(replica);
  }

  let home: Replica | undefined;
  let bestRank = -Infinity;
  for (const replica of replicas) {
    const rank = mix(session ^ replica.seed);
    if (rank <= bestRank) continue;
    if (replica.load.requests >= Math.max(harmlessRequests, (loadFactor * requests * sizeOf(replica)) / size)) continue;
    [home, bestRank] = [replica, rank];
  }
  return home;
}
