// Priority, fairness and cache hits as traffic falls on the pickers in different ways, on virtual time.
import type { Pickers } from '../../harness/virtual-gateway.js';
import { chatShapes, generateTrace } from '../routing/chat-trace.js';
import { greedyTenants, measureShares } from '../routing/fairness.js';
import { vary, worstIsolation } from '../routing/flood.js';
import { defaultFleet, Replay } from '../routing/replay.js';

const even = { '*': [1, 1, 1] };
const skewed = { '*': [90, 9, 1] };
/** No picker sees both bands, or both tenants. */
const apart = { ...skewed, bronze: [1, 1, 0], platinum: [0, 0, 1], greedy: [1, 1, 0], modest: [0, 0, 1] };

export const layouts = {
  'one picker': { weights: { '*': [1] } },
  'three, evenly': { weights: even },
  'three, 90 : 9 : 1': { weights: skewed },
  'three, with bands and tenants apart': { weights: apart },
  'the same, not coordinated': { weights: apart, areSolitary: true },
  'three, evenly, not coordinated': { weights: even, areSolitary: true },
  'three, evenly, the coordinator freezing each minute': { weights: even, failsEveryMs: 60_000 },
} satisfies Record<string, Pickers>;

export function platinumRatio(pickers: Pickers): number {
  const { ttftP99Ms } = worstIsolation(vary({ fleet: { pickers } }));
  return ttftP99Ms.flooded / ttftP99Ms.idle;
}

export function greedyShare(pickers: Pickers): number {
  return measureShares(greedyTenants['ten times the requests'], pickers);
}

export function hitRate(pickers: Pickers): number {
  const replay = new Replay(generateTrace(chatShapes.chat, { seconds: 240 }));
  return replay.under('stay warm (default)', defaultFleet, pickers).hitRate;
}
