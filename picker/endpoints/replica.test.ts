import { describe, expect, test } from 'vitest';
import { VirtualClock } from '../../common/virtual-clock.js';
import { Lease, Replica } from './replica.js';

const policy = { cooldownMs: 15_000, stallMs: 60_000, breaker: { failures: 3, openMs: 1000, maxOpenMs: 3000 } };
const load = (fields = {}) => ({ running: 0, waiting: 0, kvUsage: 0, progress: undefined, ...fields });

function setUp(endpoint = {}) {
  const clock = new VirtualClock();
  const replica = new Replica({ id: 'a', priority: 100, ...endpoint }, policy, clock);
  replica.address = '127.0.0.1:1';
  return { clock, replica, health: replica.health };
}

describe('health', () => {
  test('only failures in a row open the breaker', () => {
    const { health } = setUp();
    for (const step of ['failed', 'failed', 'succeeded', 'failed', 'failed'] as const) health[step]();
    expect(health.condition).toBe('ready');
    health.failed();
    expect([health.condition, health.level]).toEqual(['open', 'suspect']);
  });

  test('each failed trial doubles the wait up to the limit, and failures while it is open do not', () => {
    const { clock, health } = setUp();
    for (const waitMs of [1000, 2000, 3000, 3000]) {
      for (let i = 0; i < 50; i++) health.failed();
      clock.advance(waitMs - 1);
      expect(health.condition).toBe('open');
      clock.advance(1);
      expect([health.condition, health.level]).toEqual(['half_open', 'healthy']);
    }
  });

  test('a trial that gives no verdict is followed by another', () => {
    const { clock, health } = setUp();
    for (let i = 0; i < 3; i++) health.failed();
    clock.advance(1000);
    health.dispatched();
    expect(health.level).toBe('suspect');
    clock.advance(1000);
    expect(health.level).toBe('healthy');
  });

  test('a cooldown ends by itself', () => {
    const { clock, health } = setUp();
    health.coolDown();
    clock.advance(14_999);
    expect(health.level).toBe('suspect');
    clock.advance(1);
    expect(health.level).toBe('healthy');
  });

  test('refused probes make it suspect and then down, and its successor starts with a clean record', () => {
    const { health } = setUp();
    const levels = [1, 2, 3].map(() => (health.probeRefused(), health.level));
    expect(levels).toEqual(['suspect', 'suspect', 'down']);
    for (let i = 0; i < 3; i++) health.failed();
    health.coolDown();
    health.probeConnected(undefined);
    expect(health.condition).toBe('ready');
  });

  test.each([
    ['runs requests without progress', load({ running: 2, progress: 7 }), 'stalled'],
    ['makes progress', load({ running: 2, progress: 8 }), 'ready'],
    ['is idle', load({ running: 0, progress: 7 }), 'ready'],
    ['has no metrics', undefined, 'ready'],
  ])('an engine that %s for a minute', (_, later, condition) => {
    const { clock, health } = setUp();
    health.probeConnected(load({ running: 2, progress: 7 }));
    clock.advance(60_000);
    health.probeConnected(later);
    expect(health.condition).toBe(condition);
  });

  test('time spent idle does not count towards a stall', () => {
    const { clock, health } = setUp();
    health.probeConnected(load({ running: 0, progress: 7 }));
    clock.advance(3_600_000);
    health.probeConnected(load({ running: 1, progress: 7 }));
    expect(health.condition).toBe('ready');
  });
});

describe('load', () => {
  test("leases since the last scrape are added to it, and others' requests still count", () => {
    const { replica } = setUp({ maxConcurrency: 4 });
    const ours = new Lease(replica);
    replica.scraped(load({ running: 3 }));
    for (let i = 0; i < 3; i++) new Lease(replica);
    expect(replica.asCandidate()).toMatchObject({ inflight: 4, running: 4, waiting: 2 });
    ours.release();
    expect(replica.asCandidate()).toMatchObject({ inflight: 3, running: 4, waiting: 1 });
  });

  test('a failed scrape makes it unknown, not idle', () => {
    const { replica } = setUp();
    replica.scraped(load({ running: 3 }));
    replica.scraped(undefined);
    expect(replica.asCandidate()).toMatchObject({ health: 'healthy', running: undefined, kvUsage: undefined });
  });

  test('the rate of completions settles at the true one', () => {
    const { clock, replica } = setUp();
    for (let i = 0; i < 1000; i++) {
      clock.advance(200);
      replica.completed();
    }
    expect(replica.asCandidate().completionsPerSecond).toBeCloseTo(5, 1);
  });

  test('a released lease stays released, even if it is then moved', () => {
    const [first, second] = [setUp().replica, setUp().replica];
    const lease = new Lease(first);
    lease.release();
    lease.moveTo(second);
    expect([first.leases.size, second.leases.size]).toEqual([0, 0]);
  });
});
