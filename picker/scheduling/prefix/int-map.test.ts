import { expect, test } from 'vitest';
import { mix, seededRandom } from '../../../common/random.js';
import { IntMap } from './int-map.js';

test.each([1, 2, 3])('it agrees with a Map as it grows, churns and shrinks (seed %i)', (seed) => {
  const [random, ours, theirs] = [seededRandom(seed), new IntMap(seededRandom(seed)), new Map<number, number>()];
  const keys = [0, -1, -2, 2 ** 31 - 1, -(2 ** 31), ...Array.from({ length: 2000 }, (_, i) => mix(i + 1))];
  for (const shareAdded of [0.9, 0.5, 0.02, 0.7, 0]) {
    for (let step = 0; step < 10_000; step++) {
      const [key, value, isAdded] = [keys[Math.floor(random() * keys.length)], mix(step), random() < shareAdded];
      for (const map of [ours, theirs]) {
        if (isAdded) map.set(key, value);
        else map.delete(key);
      }
    }
    const [found, expected] = [ours, theirs].map((map) => ({
      size: map.size,
      order: [...map.keys()],
      answers: keys.map((key) => [map.has(key), map.get(key)]),
    }));
    expect(found).toEqual(expected);
  }
});

test('keys can be deleted as they are listed, and their memory goes with them', () => {
  const [map, keys, seen] = [new IntMap(seededRandom(1)), Array.from({ length: 10_000 }, (_, i) => mix(i)), []];
  for (const key of keys) map.set(key, 0);
  const fullBytes = map.bytes;
  for (const key of map.keys()) {
    seen.push(key);
    map.delete(key);
  }
  expect([seen, map.size]).toEqual([keys, 0]);
  expect(map.bytes).toBeLessThan(fullBytes / 50);
});

test('an unsigned key is the signed one with the same bits', () => {
  const map = new IntMap(seededRandom(1));
  map.set(2 ** 32 - 1, 7);
  expect([map.get(2 ** 32 - 1), map.get(-1), [...map.keys()]]).toEqual([7, 7, [-1]]);
});
