import { describe, expect, test } from 'vitest';
import { VirtualClock } from '../../common/virtual-clock.js';
import { candidateOf } from '../scheduling/candidate.js';
import { Replica } from './replica.js';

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
    const { clock, health } = setUp();
    for (const step of ['failed', 'failed', 'succeeded', 'failed', 'failed'] as const) health[step]();
    expect(health.condition).toBe('ready');
    health.failed();
    expect([health.condition, health.levelAt(clock.nowMs())]).toEqual(['open', 'suspect']);
  });

  test('each failed trial doubles the wait up to the limit, and failures while it is open do not', () => {
    const { clock, health } = setUp();
    for (const waitMs of [1000, 2000, 3000, 3000]) {
      for (let i = 0; i < 50; i++) health.failed();
      clock.advance(waitMs - 1);
      expect(health.condition).toBe('open');
      clock.advance(1);
      expect([health.condition, health.levelAt(clock.nowMs())]).toEqual(['half_open', 'healthy']);
    }
  });

  test('a trial that gives no verdict is followed by another', () => {
    const { clock, health } = setUp();
    for (let i = 0; i < 3; i++) health.failed();
    clock.advance(1000);
    health.dispatched();
    expect(health.levelAt(clock.nowMs())).toBe('suspect');
    clock.advance(1000);
    expect(health.levelAt(clock.nowMs())).toBe('healthy');
  });

  test('a trial that is given back late does not run beside the next', () => {
    const { clock, health } = setUp();
    for (let i = 0; i < 3; i++) health.failed();
    const levels = [0, 1]
      .map(() => (clock.advance(1000), health.dispatched()))
      .map((giveBack) => (giveBack(), health.levelAt(clock.nowMs())));
    expect(levels).toEqual(['suspect', 'healthy']);
  });

  test.each([
    ['of its only client', 'a A A A', 'open'],
    ['of one client, after another was served', 'b A A A A A', 'ready'],
    ['of one client, between its own successes', 'b a a A A A', 'ready'],
    ['of one client, long after another was served', 'b . a A A A', 'open'],
    ['of two clients', 'b A B A A', 'open'],
    ['of one client, after those of two were followed by a success', 'A B b A A A', 'ready'],
  ])('the server errors %s', (_, steps, condition) => {
    const { clock, replica, health } = setUp();
    // A small letter is a client's success, a capital its error, and a dot half a minute.
    for (const step of steps.split(' ')) {
      if (step === '.') clock.advance(30_000);
      else replica.ended(/[a-z]/.test(step) ? 'completed' : 'engine_error', step.toLowerCase());
    }
    expect(health.condition).toBe(condition);
  });

  test("one client's broken connections open the breaker, whoever else was served", () => {
    const { replica, health } = setUp();
    replica.ended('completed', 'b');
    for (let i = 0; i < 3; i++) replica.ended('engine_broke', 'a');
    expect(health.condition).toBe('open');
  });

  test('a cooldown ends by itself', () => {
    const { clock, health } = setUp();
    health.coolDown();
    clock.advance(14_999);
    expect(health.levelAt(clock.nowMs())).toBe('suspect');
    clock.advance(1);
    expect(health.levelAt(clock.nowMs())).toBe('healthy');
  });

  test('refused probes make it suspect and then down, and its successor starts with a clean record', () => {
    const { clock, health } = setUp();
    const levels = [1, 2, 3].map(() => (health.probeRefused(), health.levelAt(clock.nowMs())));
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
  const work = () => ({ priority: 0, sequences: 1, promptTokens: 10, uncachedTokens: 10 });

  test("leases since the last scrape are added to it, and others' requests still count", () => {
    const { replica } = setUp({ maxConcurrency: 4 });
    const ours = work();
    replica.load.add(ours);
    replica.load.scrapeStarted();
    replica.load.scraped(load({ running: 3 }));
    for (let i = 0; i < 3; i++) replica.load.add(work());
    expect(candidateOf(replica)).toMatchObject({ inflight: 4, running: 4, waiting: 2 });
    replica.load.remove(ours);
    expect(candidateOf(replica)).toMatchObject({ inflight: 3, running: 4, waiting: 1 });
  });

  test("a request that ends during a scrape is not taken for someone else's", () => {
    const { replica } = setUp();
    const ours = work();
    replica.load.scrapeStarted();
    replica.load.add(ours);
    replica.load.remove(ours);
    replica.load.scraped(load({ running: 1 }));
    expect(replica.load.requests).toBe(0);
  });

  test('a failed scrape makes it unknown, not idle', () => {
    const { replica } = setUp();
    replica.load.scraped(load({ running: 3 }));
    replica.load.scraped(undefined);
    expect(candidateOf(replica)).toMatchObject({ running: undefined, kvUsage: undefined });
  });

  const queued = (running: number) => Array(3).fill([running, 2]);

  test.each([
    ['are unlimited without metrics', [], Infinity],
    ['are not learnt from a quiet engine', [[3, 0]], 64],
    [
      'are guessed higher while the engine fills the guess',
      [
        [0, 0],
        [64, 0],
        [128, 0],
      ],
      256,
    ],
    ['are learnt from a lasting queue', [...queued(8), [3, 0]], 8],
    ['are not learnt from one glimpse of a queue', [[2, 1]], 64],
    ['are not learnt while the batch still grows', [2, 3, 4, 5].map((running) => [running, 1]), 64],
    ['are not lowered by the queue behind a long prefill', [...queued(32), ...queued(5)], 32],
    ['are guessed anew once the engine runs more', [...queued(8), [10, 0]], 20],
  ])('slots %s', (_, samples, slots) => {
    const { replica } = setUp();
    for (const [running, waiting] of samples) replica.load.scraped({ running, waiting });
    expect(replica.load.slots).toBe(slots);
  });

  test('learnt slots are doubted when they are full, and less often once they have held', () => {
    const { clock, replica } = setUp();
    const slotsAfter = (ms: number) => {
      for (const [running, waiting] of queued(2)) replica.load.scraped({ running, waiting });
      clock.advance(ms);
      replica.load.scraped({ running: 2, waiting: 0 });
      return replica.load.slots;
    };
    expect([slotsAfter(31_000), slotsAfter(31_000)]).toEqual([4, 2]);
  });

  test("short prompts' first tokens do not drag the learnt prefill speed down", () => {
    const { load } = setUp().replica;
    load.measuredPrefill(8000, 200);
    for (let i = 0; i < 50; i++) load.measuredPrefill(300, 40);
    expect(load.prefillMs(8000)).toBeCloseTo(200);
  });

  test('configured slots are never learnt over', () => {
    const { replica } = setUp({ maxConcurrency: 32 });
    replica.load.scraped({ running: 8, waiting: 2 });
    expect(replica.load.slots).toBe(32);
  });

  test('the rate of completions settles at the true one', () => {
    const { clock, replica } = setUp();
    for (let i = 0; i < 1000; i++) {
      clock.advance(200);
      replica.load.completed();
    }
    expect(replica.load.completionsPerSecond).toBeCloseTo(5, 1);
  });
});
