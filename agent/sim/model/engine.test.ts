import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { VirtualClock } from '../../../common/virtual-clock.js';
import { Engine } from './engine.js';
import { defaultEngineSettings } from './settings.js';

// A step takes 10 ms, plus 1 ms for each token prefilled.
const round = { tokenMs: 10, batchSlowdown: 0, prefillTokensPerSec: 1000, blockSize: 10, kvTokens: 10_000 };

function setUp(settings = {}, lateMs = () => 0) {
  const clock = new VirtualClock();
  const engine = new Engine(
    { ...defaultEngineSettings, ...round, ...settings },
    { nowMs: () => clock.nowMs(), after: (ms, callback) => clock.after(ms > 0 ? ms + lateMs() : 0, callback) },
  );
  function submit(request = {}) {
    const seen = { tokensAt: [], finishedAt: undefined, cachedTokens: undefined, cancel: undefined };
    seen.cancel = engine.submit(
      { blockHashes: [], promptTokens: 10, outputTokens: 3, ...request },
      {
        onToken: () => seen.tokensAt.push(clock.nowMs()),
        onFinish: (cachedTokens) => Object.assign(seen, { cachedTokens, finishedAt: clock.nowMs() }),
      },
    );
    return seen;
  }
  function run(request) {
    const seen = submit(request);
    clock.runUntilIdle();
    return seen;
  }
  return { clock, engine, submit, run };
}

describe('timing', () => {
  it('gives the first token after the prefill, and one each step after that', () => {
    expect(setUp().run({ promptTokens: 100 }).tokensAt).toEqual([110, 120, 130]);
  });

  it('ends a request without output when its prefill ends', () => {
    expect(setUp().run({ promptTokens: 100, outputTokens: 0 })).toMatchObject({ tokensAt: [], finishedAt: 110 });
  });

  it('decodes more slowly in a larger batch', () => {
    const { submit, run } = setUp({ batchSlowdown: 0.25 });
    for (let other = 0; other < 4; other++) submit({ outputTokens: 50 });
    const { tokensAt } = run();
    expect(tokensAt[2] - tokensAt[1]).toBe(20);
  });

  it('prefills a long prompt in chunks, each of which holds up the streams beside it', () => {
    const { submit, run } = setUp({ stepTokens: 101 });
    const stream = submit({ outputTokens: 5 });
    const long = run({ promptTokens: 250, outputTokens: 1 });
    expect(stream.tokensAt).toEqual([20, 130, 240, 300, 310]);
    expect(long.tokensAt).toEqual([300]);
  });

  it('advances the token totals step by step', () => {
    const { clock, engine, submit } = setUp({ stepTokens: 100 });
    submit({ promptTokens: 150 });
    clock.advance(110);
    expect(engine.stats()).toMatchObject({ promptTokens: 100, generatedTokens: 0 });
    clock.advance(70);
    expect(engine.stats()).toMatchObject({ promptTokens: 150, generatedTokens: 2 });
  });

  it('does not drift when every timer fires late', () => {
    const { finishedAt } = setUp({}, () => 25).run({ outputTokens: 1000 });
    expect(finishedAt).toBeGreaterThanOrEqual(10_010);
    expect(finishedAt).toBeLessThanOrEqual(10_035);
  });

  it('does not rush a newcomer through steps that were overdue when it arrived', () => {
    const delays = [5000];
    const { clock, submit, run } = setUp({}, () => delays.pop() ?? 0);
    submit({ outputTokens: 1000 });
    clock.advance(5000);
    expect(run({ outputTokens: 100 }).finishedAt).toBe(6000);
  });
});

describe('the queue', () => {
  function finishOrder(schedulingPolicy, priorities) {
    const { clock, submit } = setUp({ slots: 1, schedulingPolicy });
    const requests = priorities.map((priority) => submit({ priority }));
    clock.runUntilIdle();
    return requests.map((_, index) => index).sort((a, b) => requests[a].finishedAt - requests[b].finishedAt);
  }

  it('is first come, first served by default, whatever the priorities', () => {
    expect(finishOrder('fcfs', [0, 10, 5, 0, -1])).toEqual([0, 1, 2, 3, 4]);
  });

  it('serves lower priorities first under the priority policy, and equals in order', () => {
    expect(finishOrder('priority', [9, 10, 5, 5, -1])).toEqual([0, 4, 2, 3, 1]);
  });

  it('holds only what finds no slot', () => {
    const { engine, submit } = setUp({ slots: 2 });
    for (let request = 0; request < 5; request++) submit();
    expect(engine.stats()).toMatchObject({ running: 2, waiting: 3 });
  });

  it('holds requests behind a prefill that takes the whole budget', () => {
    const { engine, submit } = setUp({ stepTokens: 100 });
    submit({ promptTokens: 500 });
    submit();
    expect(engine.stats()).toMatchObject({ running: 1, waiting: 1 });
  });

  it('passes the slot of a cancelled request on, and skips one cancelled while waiting', () => {
    const { clock, submit } = setUp({ slots: 1 });
    const [running, waiting, last] = [submit({ outputTokens: 100 }), submit(), submit()];
    clock.advance(25);
    waiting.cancel();
    running.cancel();
    clock.runUntilIdle();
    expect([running.tokensAt, waiting.tokensAt, last.tokensAt]).toEqual([[20], [], [45, 55, 65]]);
  });

  it('lets a listener cancel its own request and submit another', () => {
    const { clock, engine, submit } = setUp();
    let next;
    const cancel = engine.submit(
      { blockHashes: [], promptTokens: 10, outputTokens: 1 },
      {
        onToken() {
          cancel();
          next = submit();
        },
        onFinish: () => expect.unreachable(),
      },
    );
    clock.runUntilIdle();
    expect(next.tokensAt).toEqual([40, 50, 60]);
  });
});

describe('the KV cache', () => {
  it('skips the prefill of a cached prefix', () => {
    const { clock, run } = setUp();
    run({ blockHashes: [1, 2, 3], promptTokens: 35 });
    const startMs = clock.nowMs();
    const second = run({ blockHashes: [1, 2, 9], promptTokens: 35 });
    expect(second.cachedTokens).toBe(20);
    expect(second.tokensAt[0] - startMs).toBe(25);
  });

  it('recomputes the last block of a prompt that is cached whole', () => {
    const { run } = setUp();
    run({ blockHashes: [1, 2], promptTokens: 20 });
    expect(run({ blockHashes: [1, 2], promptTokens: 20 }).cachedTokens).toBe(10);
  });

  it('keeps generated tokens for the next turn', () => {
    const { run } = setUp();
    run({ blockHashes: [1, 2, 3], promptTokens: 15, outputTokens: 20 });
    expect(run({ blockHashes: [1, 2, 3, 4], promptTokens: 45 }).cachedTokens).toBe(30);
  });

  it('computes a prefix once for requests that arrive together', () => {
    const { submit, run } = setUp();
    submit();
    submit({ blockHashes: [1, 2], promptTokens: 25 });
    expect(run({ blockHashes: [1, 2], promptTokens: 25 }).cachedTokens).toBe(20);
  });

  it('keeps only the computed part of a cancelled prefill', () => {
    const { submit, run } = setUp({ slots: 1, stepTokens: 20 });
    const request = { blockHashes: [1, 2, 3, 4, 5], promptTokens: 55 };
    submit(request).cancel();
    expect(run(request).cachedTokens).toBe(20);
  });

  it('reports the blocks of running requests as they grow, and none once idle', () => {
    const { clock, engine, submit } = setUp({ kvTokens: 100 });
    submit({ blockHashes: [1, 2, 3], promptTokens: 15, outputTokens: 20 });
    expect(engine.stats().kvUsage).toBe(0.2);
    clock.advance(100);
    expect(engine.stats().kvUsage).toBe(0.3);
    clock.runUntilIdle();
    expect(engine.stats().kvUsage).toBe(0);
  });

  it('keeps a request waiting while its blocks do not fit', () => {
    const { engine, submit, clock } = setUp({ kvTokens: 100 });
    const [first, second] = [submit({ promptTokens: 60 }), submit({ promptTokens: 60 })];
    expect(engine.stats()).toMatchObject({ running: 1, waiting: 1 });
    clock.runUntilIdle();
    expect(second.tokensAt[0]).toBe(first.finishedAt + 70);
  });

  it('preempts the newest request when memory runs out, and still finishes it', () => {
    const { engine, submit, run } = setUp({ kvTokens: 100 });
    const first = submit({ outputTokens: 80 });
    const second = run({ outputTokens: 80 });
    expect(first.finishedAt).toBe(820);
    expect(second.tokensAt).toHaveLength(80);
    expect(engine.stats()).toMatchObject({ preemptions: 1, promptTokens: 20, generatedTokens: 160 });
  });

  it('refuses a request that could never fit, or has no prompt', () => {
    const { submit } = setUp({ kvTokens: 100 });
    expect(() => submit({ promptTokens: 98 })).toThrow('101 tokens can never fit');
    expect(() => submit({ promptTokens: 0 })).toThrow('1 or more prompt');
  });
});

describe('a stall', () => {
  it('shows requests as running but computes nothing, then carries on without a burst', () => {
    const { clock, engine, submit } = setUp({ stepTokens: 100 });
    const first = submit({ blockHashes: [1], promptTokens: 10 });
    engine.setStalled(true);
    submit({ promptTokens: 500 });
    submit();
    clock.advance(1000);
    expect(engine.stats()).toMatchObject({ running: 3, promptTokens: 0, generatedTokens: 0, queriedTokens: 0 });
    engine.setStalled(false);
    clock.runUntilIdle();
    expect(first).toMatchObject({ tokensAt: [1000, 1109, 1218], cachedTokens: 0 });
  });
});

describe('any workload', () => {
  const settings = fc.record({
    slots: fc.integer({ min: 1, max: 6 }),
    stepTokens: fc.integer({ min: 1, max: 80 }),
    kvTokens: fc.integer({ min: 100, max: 300 }),
    schedulingPolicy: fc.constantFrom('fcfs', 'priority'),
  });
  const arrival = fc.record({
    gapMs: fc.nat(60),
    family: fc.nat(2),
    promptTokens: fc.integer({ min: 1, max: 60 }),
    outputTokens: fc.nat(40),
    priority: fc.nat(2),
    cancelAfterMs: fc.option(fc.nat(300), { freq: 2 }),
    stalled: fc.boolean(),
  });

  it('stays within slots and memory, finishes all that is not cancelled, and leaves nothing held', () => {
    fc.assert(
      fc.property(settings, fc.array(arrival, { maxLength: 25, size: 'max' }), (chosen, arrivals) => {
        const { clock, engine, submit } = setUp(chosen);
        const results = arrivals.map(({ gapMs, family, cancelAfterMs, stalled, ...request }) => {
          clock.advance(gapMs);
          engine.setStalled(stalled);
          const seen = submit({ ...request, blockHashes: [1, 2, 3, 4, 5, 6, 7].map((block) => 10 * family + block) });
          if (cancelAfterMs !== null) clock.after(cancelAfterMs, seen.cancel);
          expect(engine.stats().running).toBeLessThanOrEqual(chosen.slots);
          expect(engine.stats().kvUsage).toBeLessThanOrEqual(1);
          return { seen, request, kept: cancelAfterMs === null };
        });
        engine.setStalled(false);
        clock.runUntilIdle(100_000);
        for (const { seen, request } of results.filter(({ kept }) => kept)) {
          expect(seen.tokensAt).toHaveLength(request.outputTokens);
          expect(seen.cachedTokens).toBeLessThan(request.promptTokens);
        }
        const generatedTokens = results.reduce((sum, { seen }) => sum + seen.tokensAt.length, 0);
        expect(engine.stats()).toMatchObject({ running: 0, waiting: 0, kvUsage: 0, generatedTokens });
      }),
      { seed: 1, numRuns: 500 },
    );
  });
});
