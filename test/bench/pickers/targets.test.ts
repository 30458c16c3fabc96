import { expect, test } from 'vitest';
import { greedyShare, hitRate, layouts, platinumRatio } from './virtual.js';

const apart = layouts['three, with bands and tenants apart'];

test("platinum's TTFT p99 stays within 1.5×, though its picker sees none of the flood", () => {
  expect(platinumRatio(apart)).toBeLessThanOrEqual(1.5);
});

test('tenants on different pickers get the same tokens within a tenth, which they do not without coordination', () => {
  expect(Math.abs(Math.log(greedyShare(apart)))).toBeLessThanOrEqual(Math.log(1.1));
  expect(greedyShare(layouts['the same, not coordinated'])).toBeGreaterThan(1.5);
});

test("the hit rate is within 3 points of one picker's, even as coordinators fail, which it is not without coordination", () => {
  const least = hitRate(layouts['one picker']) - 0.03;
  expect(hitRate(layouts['three, evenly, the coordinator freezing each minute'])).toBeGreaterThanOrEqual(least);
  expect(hitRate(layouts['three, evenly, not coordinated'])).toBeLessThan(least);
});
