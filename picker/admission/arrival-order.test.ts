import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ArrivalOrder } from './arrival-order.js';

test('in whatever order they come and go, the oldest is first, and equals keep their order', () => {
  const step = fc.record({ arrivedAtMs: fc.nat(8), leaver: fc.option(fc.nat(), { freq: 2 }) });
  const property = fc.property(fc.array(step, { maxLength: 40, size: 'max' }), (steps) => {
    const order = new ArrivalOrder();
    const present = [];
    for (const [id, { arrivedAtMs, leaver }] of steps.entries()) {
      present.push({ id, arrivedAtMs, leave: order.add({ id, arrivedAtMs }) });
      if (leaver !== null) present.splice(leaver % present.length, 1)[0].leave();

      const expected = present.toSorted((a, b) => a.arrivedAtMs - b.arrivedAtMs).map((one) => one.id);
      const found = [];
      for (let link = order.firstLink; link; link = link.next) found.push(link.item.id);
      expect([found, order.last?.id, order.size]).toEqual([expected, expected.at(-1), expected.length]);
    }
  });
  fc.assert(property, { seed: 1 });
});

test("three pickers' backlogs are merged with a few comparisons for each request", () => {
  const order = new ArrivalOrder();
  let reads = 0;
  for (const picker of [0, 1, 2])
    for (let i = 0; i < 1000; i++)
      order.add({
        get arrivedAtMs() {
          reads++;
          return 3 * i + picker;
        },
      });
  expect(reads / order.size).toBeLessThan(10);
});
