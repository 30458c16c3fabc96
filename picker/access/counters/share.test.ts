import { expect, test } from 'vitest';
import { Share } from './share.js';

test('a share shrinks as soon as a picker joins, and grows only a minute after one has gone', () => {
  let [pickers, nowMs] = [2, 0];
  const share = new Share(() => pickers, { nowMs: () => nowMs });
  const rpmWith = (count: number, laterMs: number) => {
    [pickers, nowMs] = [count, nowMs + laterMs];
    const claim = { requestId: 'r', orgId: 'o', meters: [{ scopeId: 'k', rpm: 60 }], tokens: 0, costsMicros: [] };
    return share.of(claim).meters[0].rpm;
  };
  expect([rpmWith(2, 0), rpmWith(3, 0), rpmWith(1, 1000), rpmWith(2, 59_000), rpmWith(2, 3000)]).toEqual([
    30, 20, 20, 20, 30,
  ]);
});
