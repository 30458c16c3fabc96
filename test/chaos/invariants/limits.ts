import { groupBy } from '../../../common/group-by.js';
import { periodName } from '../../../common/money.js';
import type { Call } from '../client.js';
import type { Damage } from '../faults/fault.js';
import { limits, type Load } from '../load.js';
import type { Rig } from '../rig/rig.js';
import { unless } from '../wait.js';

/**
 * The most that each limited key had, as the engines saw it. A limit is checked at some moment between a request's sending and its
 * arrival, so each count takes only the requests that certainly belong to it, and delays cannot raise it.
 */
export function peaksOf(rig: Rig, load: Load): typeof limits {
  const [received, answered] = (['received', 'answered'] as const).map((event) =>
    groupBy(rig.journal.read(event), ({ tag }) => tag),
  );
  // One that failed may have been given back.
  const served = (calls: Call[]) =>
    calls
      .filter(({ ending }) => ending === 'served')
      .map(({ tag, sentAtMs }) => ({
        sentAtMs,
        arrivedAtMs: received.get(tag)?.at(-1)?.atMs ?? NaN,
        answeredAtMs: answered.get(tag)?.[0].atMs ?? NaN,
      }));
  type Span = ReturnType<typeof served>[number];
  const most = (calls: Call[], isBeside: (one: Span, other: Span) => boolean) => {
    const spans = served(calls);
    return Math.max(0, ...spans.map((one) => spans.filter((other) => isBeside(one, other)).length));
  };
  const month = (atMs: number) => periodName('month', atMs);

  return {
    concurrency: most(
      load.of('concurrency'),
      (one, other) => other.arrivedAtMs <= one.arrivedAtMs && one.arrivedAtMs < other.answeredAtMs,
    ),
    rpm: most(
      load.of('rpm'),
      (one, other) => one.sentAtMs <= other.sentAtMs && other.arrivedAtMs < one.sentAtMs + 60_000,
    ),
    budget: most(load.of('budget'), (one, other) =>
      [other.sentAtMs, other.arrivedAtMs].every((atMs) => month(atMs) === month(one.sentAtMs)),
    ),
  };
}

export function exceededLimits(rig: Rig, load: Load, { limitGrants = 1 }: Damage): string[] {
  return Object.entries(peaksOf(rig, load)).flatMap(([kind, peak]) => {
    // Slots are given back, so an earlier grant of them does not add to a later one.
    const allowed = Math.round(limits[kind] * Math.min(limitGrants, kind === 'concurrency' ? 2 : Infinity));
    return unless(
      peak <= allowed,
      `${peak} requests passed a \`${kind}\` limit of ${limits[kind]}, where ${allowed} may`,
    );
  });
}
