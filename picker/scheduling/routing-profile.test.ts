import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { seededRandom } from '../../common/random.js';
import type { Candidate } from './candidate.js';
import { RoutingProfile } from './routing-profile.js';
import { scorers } from './scorers.js';
import { maxScore, powerOfTwoChoices, roundRobin, type Selector, softmax } from './selectors.js';

const thresholds = { targetWaiting: 4, kvCeiling: 0.9, overlapWeight: 2 };
const fleet = (...replicas: Partial<Candidate>[]) =>
  replicas.map(
    (replica, i) =>
      ({
        id: `r${i}`,
        priority: 100,
        inflight: 0,
        activeTokens: 0,
        prefillTokens: 0,
        promptTokens: 100,
        matchedTokens: 0,
        ...replica,
      }) as Candidate,
  );
const profile = (weights = {}, type = 'max-score') =>
  new RoutingProfile(
    { filters: ['session', 'warm'], overlap_weight: 2, scorers: weights, picker: { type, temperature: 0.2 } },
    thresholds,
  );

test.each([
  ['queue', fleet({ waiting: 0 }, { waiting: 1 }, { waiting: 9 }, {}), [1, 0.75, 0, undefined]],
  ['kv', fleet({ kvUsage: 0.25 }, { kvUsage: 0.91 }, {}), [0.75, 0, undefined]],
  [
    'load',
    fleet(
      { running: 8, completionsPerSecond: 8 },
      { running: 4, completionsPerSecond: 1 },
      { running: 0 },
      { running: 1 },
    ),
    [0.75, 0, 1, undefined],
  ],
  ['inflight', fleet({ inflight: 10, capacity: 40 }, { inflight: 10, capacity: 10 }, { inflight: 0 }), [0.75, 0, 1]],
  ['prefix', fleet({ matchedTokens: 75 }, {}), [0.75, 0]],
  ['token-load', fleet({ matchedTokens: 50, prefillTokens: 94 }, { prefillTokens: 1244 }), [0.75, 0]],
  ['block-cost', fleet({ matchedTokens: 100, activeTokens: 100 }, { activeTokens: 200 }), [0.75, 0]],
  ['pool-priority', fleet({ priority: 100 }, { priority: 50 }), [1, 0.5]],
] as const)('the %s scorer', (name, candidates, expected) => {
  expect(scorers[name](candidates, thresholds)).toEqual(expected);
});

describe('selectors', () => {
  function shares(select: Selector, scores: number[]) {
    const random = seededRandom(1);
    const picks = Array.from({ length: 6000 }, (_, turn) => select(scores, { random, turn }));
    return scores.map((_, i) => picks.filter((pick) => pick === i).length / picks.length);
  }
  const near = (values: number[]) => values.map((value) => expect.closeTo(value, 1.3));

  test('max-score shares ties', () => expect(shares(maxScore, [1, 0.5, 1])).toEqual(near([1 / 2, 0, 1 / 2])));
  test('p2c never takes the worst', () =>
    expect(shares(powerOfTwoChoices, [3, 2, 1])).toEqual(near([2 / 3, 1 / 3, 0])));
  test('round-robin ignores scores', () => expect(shares(roundRobin, [3, 2, 1])).toEqual([1 / 3, 1 / 3, 1 / 3]));
  test('softmax follows its temperature', () => {
    expect(shares(softmax(1), [1000 + Math.log(3), 1000])).toEqual(near([3 / 4, 1 / 4]));
    expect(shares(softmax(0), [1, 1.01])).toEqual([0, 1]);
  });
});

test('an unknown signal scores as the mean of the known ones', () => {
  const { byScorer } = profile({ kv: 1 }).score(fleet({ kvUsage: 0.25 }, { kvUsage: 0.75 }, {}));
  expect(byScorer.get('kv')).toEqual([0.75, 0.25, 0.5]);
});

test('leases count even in a profile that leaves them out', () => {
  const draw = { random: seededRandom(1), turn: 0 };
  const ranked = profile({ queue: 1, inflight: 0 }).rank(
    fleet({ inflight: 5 }, { inflight: 1 }, { inflight: 3 }),
    draw,
  );
  expect(ranked.map(({ id }) => id)).toEqual(['r1', 'r2', 'r0']);
});

test.each([
  ['a warm replica beats an idle one', [{ inflight: 9, matchedTokens: 50, prefillTokens: 400 }, {}], 'r0'],
  [
    'but not with a prefill queue that outweighs it',
    [{ inflight: 9, matchedTokens: 50, prefillTokens: 401 }, {}],
    'r1',
  ],
  [
    'load decides among the equally warm',
    [{ inflight: 9, matchedTokens: 50 }, { inflight: 1, matchedTokens: 48 }, {}],
    'r1',
  ],
  ["a session's home beats an idle replica", [{ inflight: 9, isSessionHome: true }, {}], 'r0'],
  ['but not a warmer one', [{ isSessionHome: true }, { inflight: 9, matchedTokens: 50 }], 'r1'],
])('%s', (_, replicas, first) => {
  expect(profile().rank(fleet(...replicas), { random: seededRandom(1), turn: 0 })[0].id).toBe(first);
});

test('under any profile and load, scores stay between 0 and 1 and each replica is ranked once', () => {
  const maybe = (value: fc.Arbitrary<number>) => fc.option(value, { nil: undefined });
  const replica = fc.record({
    matchedTokens: fc.nat(100),
    prefillTokens: fc.nat(5000),
    isSessionHome: fc.boolean(),
    priority: fc.nat(100),
    capacity: maybe(fc.integer({ min: 1, max: 256 })),
    inflight: fc.nat(500),
    running: maybe(fc.nat(500)),
    waiting: maybe(fc.nat(500)),
    kvUsage: maybe(fc.double({ min: 0, max: 1, noNaN: true })),
    completionsPerSecond: maybe(fc.double({ min: 0.01, max: 100, noNaN: true })),
  });
  const weights = fc.dictionary(fc.constantFrom(...Object.keys(scorers)), fc.nat(1000));
  const type = fc.constantFrom('max-score', 'p2c', 'softmax', 'round-robin');
  const property = fc.property(fc.array(replica), weights, type, fc.nat(), (replicas, weighted, selector, seed) => {
    const candidates = fleet({}, ...replicas);
    const routing = profile(weighted, selector);
    const values = [...routing.score(candidates).byScorer.values()].flat();
    expect(values.filter((value) => !(value >= 0 && value <= 1))).toEqual([]);
    const ranked = routing.rank(candidates, { random: seededRandom(seed), turn: seed });
    expect(ranked).toHaveLength(new Set(ranked).size);
    expect(new Set(ranked)).toEqual(new Set(candidates));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
