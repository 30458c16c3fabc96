import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { systemClock as clock } from '../../../common/clock.js';
import { MemoryCounters } from './memory.js';
import { SharedCounters } from './shared.js';

// Only scripted answers can put these in this order every time.
test('a pulse that times out after an outage has come and gone begins no second one', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  let timeOut;
  const redis = {
    domainOf: () => '',
    pulse: () => new Promise((_, reject) => (timeOut = reject)),
    reserve: () => Promise.reject(new Error('timed out')),
    probe: () => Promise.resolve(),
    close: () => undefined,
  };
  const parts = { redis, local: new MemoryCounters(clock), onOutage: 'deny', pickers: () => 1, clock };
  const counters = new SharedCounters({ ...parts, log: pino({ enabled: false }) });
  onTestFinished(() => counters.close());
  while (!timeOut) vi.advanceTimersToNextTimer();
  vi.useRealTimers();

  await counters.reserve({ requestId: 'r', orgId: 'o', meters: [], tokens: 1, costsMicros: [] });
  expect(counters.isUp).toBe(false);
  await expect.poll(() => counters.isUp).toBe(true);
  timeOut(new Error('timed out'));
  await Promise.resolve();
  expect(counters.isUp).toBe(true);
});
