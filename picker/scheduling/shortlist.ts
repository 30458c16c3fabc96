// Scoring costs far more for each replica than a glance at its load, and the best of a few dozen is as good as the best of
// hundreds. So of a large fleet, some get the glance, and only the most promising of those get scored.
import type { Random } from '../../common/random.js';
import type { Replica } from '../endpoints/replica.js';

const usualSize = 64;

/** A replica's weight. A learnt limit is left out: it follows the traffic, and would then steer it. */
export function sizeOf({ endpoint }: Replica): number {
  return endpoint.maxConcurrency ?? usualSize;
}

const glanceCount = 24;
const shortlistLength = 8;

/** The glance starts at a random place, so that ties rotate. */
export function shortlistOf(replicas: readonly Replica[], random: Random): Replica[] {
  if (replicas.length <= shortlistLength) return [...replicas];
  const start = Math.floor(random() * replicas.length);
  const glanced = replicas.slice(start, start + glanceCount);
  glanced.push(...replicas.slice(0, Math.min(start, glanceCount - glanced.length)));
  return glanced.sort((a, b) => busyness(a) - busyness(b)).slice(0, shortlistLength);
}

/** A prefill in progress delays a newcomer more than any number of decodes. */
function busyness(replica: Replica): number {
  return replica.load.requests / sizeOf(replica) + replica.load.prefillTokens / 1024;
}
