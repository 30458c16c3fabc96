// What a decision costs as the fleet and the queue grow. Only ratios within one run mean anything.
import { seededRandom } from '../../../common/random.js';
import type { Lease } from '../../../picker/admission/lease.js';
import { prefixKeyOf } from '../../../picker/openai/prefix-key.js';
import { ticket, VirtualPicker } from '../../harness/virtual-picker.js';
import { median } from '../statistics.js';

const slots = 32;
const decisionsPerRound = 5000;

/** Chats of an eighth of `maxBytes` and up. Most continue an earlier one, and half name their session. */
function conversations(count: number, maxBytes: number): (() => ReturnType<typeof ticket>)[] {
  const random = seededRandom(1);
  return Array.from({ length: count }, (_, i) => {
    const text = Buffer.alloc(Math.ceil((maxBytes * (1 + 7 * random())) / 8), `${i} `);
    const fields = { prefix: prefixKeyOf([], [text]), promptTokens: Math.ceil(text.length / 4), tenant: `t${i % 40}` };
    return () => ticket({ ...fields, session: i % 2 === 0 ? i : undefined });
  });
}

/** Returns a round of work on a fleet with `running` leases and `waiting` requests: each step ends one and begins one. */
function steadyState(replicas: number, running: number, waiting: number, maxBytes = 16_000): () => void {
  const admission = { queue_capacity: 1e5, queue_capacity_per_band: 1e5, queue_ttl: '50m' };
  const picker = new VirtualPicker(Array(replicas).fill({ max_concurrency: slots }), { admission });
  for (const replica of picker.fleet.replicas) picker.scrape(replica, { running: 0, waiting: 0, kvUsage: 0.2 });
  const chats = conversations(2000, maxBytes);
  const random = seededRandom(2);
  const leases: Lease[] = [];
  const arrive = (): (() => void) | undefined =>
    picker.dispatcher.decide(chats[Math.floor(random() * chats.length)]?.() ?? ticket(), (decision) => {
      if (decision.kind === 'rejection') throw new Error(`a request was refused: ${decision.reason}`);
      decision.lease.firstToken();
      leases.push(decision.lease);
    });
  for (let i = 0; i < running + waiting; i++) arrive();

  return () => {
    for (let i = 0; i < decisionsPerRound; i++) {
      const at = Math.floor(random() * leases.length);
      const [ending, last] = [leases[at], leases.pop()];
      if (last && at < leases.length) leases[at] = last;
      ending?.release();
      arrive();
      if (waiting > 0) arrive()?.();
      picker.clock.advance(0.1);
    }
  };
}

interface Growth {
  readonly smallUs: number;
  readonly largeUs: number;
  /** The median of the rounds' ratios. */
  readonly ratio: number;
}

function compare(small: () => void, large: () => void): Growth {
  const time = (round: () => void): number => {
    const startMs = performance.now();
    round();
    return (1000 * (performance.now() - startMs)) / decisionsPerRound;
  };
  const rounds = Array.from({ length: 12 }, () => ({ small: time(small), large: time(large) })).slice(3);
  return {
    smallUs: median(rounds.map((round) => round.small)),
    largeUs: median(rounds.map((round) => round.large)),
    ratio: median(rounds.map((round) => round.large / round.small)),
  };
}

/** Admit, pick, lease and release on half-full fleets of 8 and of 256. */
export function growthWithReplicas(maxBytes: number): Growth {
  return compare(steadyState(8, 4 * slots, 0, maxBytes), steadyState(256, 128 * slots, 0, maxBytes));
}

/** Queue, cancel, queue and dispatch on a full fleet of 8, with about 200 and with 20,000 waiting. */
export function growthWithQueue(): Growth {
  const full = 8 * (slots + 2);
  return compare(steadyState(8, full, 200), steadyState(8, full, 20_000));
}
