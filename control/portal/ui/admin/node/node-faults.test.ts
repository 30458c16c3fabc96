import { expect, test } from 'vitest';
import { faultsOf } from './node-faults.js';

test('a card at its power cap has no fault, and a hot one has', () => {
  const gpus = [['power_cap'], ['power_cap', 'heat']].map((throttled_by, index) => ({
    index,
    unusable: null,
    throttled_by,
  }));
  expect(faultsOf({ problems: [], gpus, ports: [] })).toEqual(['GPU 1 is throttled by heat']);
});
