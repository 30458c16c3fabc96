import { expect, test } from 'vitest';
import { withLeadIn } from './open-loop.js';

test.each([
  [0, [10, 60, 90]],
  [50, [10, 40, 60, 110, 140]],
  [120, [10, 30, 80, 110, 130, 180, 210]],
])('a lead-in of %i ms plays the end of the turn first', (leadMs, expected) => {
  expect(withLeadIn([10, 60, 90], 100, leadMs)).toEqual(expected);
});
