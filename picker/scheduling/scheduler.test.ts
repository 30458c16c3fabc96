import { describe, expect, test } from 'vitest';
import { mix } from '../../common/random.js';
import { ticket, VirtualPicker } from '../../test/harness/virtual-picker.js';
import { prefixKeyOf } from '../openai/prefix-key.js';

const prompt = (text: string) => ({ prefix: prefixKeyOf([], [Buffer.from(text)]), promptTokens: text.length / 4 });
const document = (name: unknown, bytes = 4000) => `${name} `.repeat(bytes).slice(0, bytes);
const count = (ids: string[]) => [...new Set(ids)].sort().map((id) => ids.filter((one) => one === id).length);

function setUp(endpoints: object[] | number, router = {}) {
  const picker = new VirtualPicker(typeof endpoints === 'number' ? Array(endpoints).fill({}) : endpoints, router);
  /** The request has had its first token, and stays in flight. */
  const start = (fields = {}) => {
    let result;
    picker.dispatcher.decide(ticket(fields), (decision) => (result = decision));
    result.lease.firstToken();
    const [id, ...retries] = result.replicas.map(({ endpoint }) => endpoint.id);
    return { ...result, id, retries };
  };
  const serve = (fields = {}) => {
    const started = start(fields);
    started.lease.release();
    return started;
  };
  const many = (length: number, send: (i: number) => { id: string }) => Array.from({ length }, (_, i) => send(i).id);
  return { picker, start, serve, many };
}

describe('pools and sizes', () => {
  test('a lower pool takes only what the higher has no slot for, and serves its retries', () => {
    const { start, many } = setUp([
      { priority: 50, max_concurrency: 8 },
      { priority: 100, max_concurrency: 3 },
    ]);
    expect(start()).toMatchObject({ id: 'r1', retries: ['r0'] });
    expect(many(4, () => start())).toEqual(['r1', 'r1', 'r0', 'r0']);
  });

  test('replicas get requests in proportion to their capacity', () => {
    const { start, many } = setUp([{ max_concurrency: 96 }, { max_concurrency: 32 }]);
    const [large, small] = count(many(80, () => start()));
    expect(large / small).toBeCloseTo(3, 0);
  });

  test('a replica whose context is too short is skipped, and if all are, the longest decides', () => {
    const { serve, many } = setUp([{ max_context: 1000 }, { max_context: 8000 }]);
    expect(count(many(40, () => serve({ promptTokens: 900 })))).toHaveLength(2);
    for (const lengths of [{ promptTokens: 900, maxOutputTokens: 200 }, { promptTokens: 9000 }]) {
      expect(serve(lengths)).toMatchObject({ id: 'r1', retries: [] });
    }
  });

  test('a fleet too large to score whole is still used evenly', () => {
    const { start, many } = setUp(256);
    const counts = count(many(2560, () => start()));
    expect([counts.length, Math.max(...counts) - Math.min(...counts) <= 3]).toEqual([256, true]);
  });

  test('a suspect replica serves only when no healthy one can', () => {
    const { picker, serve, many } = setUp(2);
    picker.fleet.replicas[0].health.coolDown();
    expect(new Set(many(10, () => serve()))).toEqual(new Set(['r1']));
    for (let i = 0; i < 3; i++) picker.fleet.replicas[1].health.probeRefused();
    expect(serve().id).toBe('r0');
  });
});

describe('sessions', () => {
  const homes = (serve, sessions = 600) => Array.from({ length: sessions }, (_, i) => serve({ session: mix(i) }).id);

  test('spread evenly, and when a replica leaves only its own move', () => {
    const { picker, serve } = setUp(4);
    const before = homes(serve);
    expect(Math.min(...count(before))).toBeGreaterThan(120);
    picker.reconfigure([{}, undefined, {}, {}]);
    const after = homes(serve);
    expect(new Set(before.filter((id, i) => id !== after[i]))).toEqual(new Set(['r1']));
    expect(serve({ session: 1 }).cacheDecision).toBe('session');
  });

  test('one busy session overflows its home at the load factor', () => {
    const { start, many } = setUp(4);
    expect(Math.max(...count(many(160, () => start({ session: 7 }))))).toBe((1.25 * 160) / 4);
  });
});

describe('the prefix index', () => {
  test.each([4, 256])("finds a conversation's replica among %i", (replicas) => {
    const { serve } = setUp(replicas);
    const first = Array.from({ length: 50 }, (_, i) => serve(prompt(document(i))));
    const second = first.map((_, i) => serve(prompt(document(i) + document('more', 400))));
    expect(second.map(({ id }) => id)).toEqual(first.map(({ id }) => id));
    expect([first, second].map((turn) => [...new Set(turn.map((one) => one.cacheDecision))])).toEqual([
      ['miss_min_load'],
      ['hit'],
    ]);
  });

  test('ignores a match below the threshold', () => {
    const { serve } = setUp(1, { prefix: { approx_tree: { cache_threshold: 0.5 } } });
    serve(prompt(document('a')));
    expect(serve(prompt(document('a') + document('b', 8000))).cacheDecision).toBe('miss_min_load');
  });

  test('gives way to the imbalance guard', () => {
    const { start } = setUp(2);
    const started = Array.from({ length: 18 }, () => start(prompt(document('a'))));
    expect(count(started.map(({ id }) => id)).sort()).toEqual([1, 17]);
    expect(started.at(-1).cacheDecision).toBe('balance_override');
  });

  test.each(['start', 'serve'] as const)('lets every replica %s some of 200 chats with one system prompt', (how) => {
    const { [how]: send, many } = setUp(4);
    const counts = count(many(200, (i) => send(prompt(document('system', 8000) + document(i, 400)))));
    expect([counts.length, Math.min(...counts) >= 20]).toEqual([4, true]);
  });

  test('follows a retry, and forgets a prompt that was not served', () => {
    const { start, serve } = setUp(2);
    const retried = start(prompt(document('a')));
    retried.lease.moveTo(retried.replicas[1]);
    retried.lease.release();
    expect(serve(prompt(document('a')))).toMatchObject({ id: retried.retries[0], cacheDecision: 'hit' });

    start(prompt(document('b'))).lease.notServed();
    expect(serve(prompt(document('b'))).cacheDecision).toBe('miss_min_load');
  });

  test('says when the warm replica cannot serve, and forgets one that has restarted', () => {
    const { picker, serve } = setUp(2);
    const [warm] = serve(prompt(document('a'))).replicas;
    serve({ ...prompt(document('b')), pinnedReplica: warm.endpoint.id });
    warm.health.coolDown();
    expect(serve(prompt(document('a'))).cacheDecision).toBe('stale');
    warm.health.probeRefused();
    picker.scrape(warm, undefined);
    warm.health.probeConnected(undefined);
    expect(serve(prompt(document('b'))).cacheDecision).toBe('miss_min_load');
  });

  test("evicts what was used least recently, at the size of the engine's cache", () => {
    const { serve } = setUp([{ cache_tokens: 3000 }]);
    const decisions = [...'abcadab'].map((name) => serve(prompt(document(name))).cacheDecision);
    expect(decisions.slice(3)).toEqual(['hit', 'miss_min_load', 'hit', 'miss_min_load']);
  });

  test('stays within its bytes under 200,000 distinct long prompts, and still knows the latest', () => {
    const { picker, serve } = setUp(Array(2).fill({ cache_tokens: 1e9 }), {
      prefix: { approx_tree: { max_size: '1MiB' } },
    });
    const distinct = (i: number) => ({
      promptTokens: 2048,
      prefix: { bytes: 8192, hashes: Array.from({ length: 32 }, (_, block) => mix(32 * i + block)) },
    });
    let most = 0;
    for (let i = 0; i < 200_000; i++) {
      serve(distinct(i));
      picker.clock.advance(1000);
      most = Math.max(most, picker.dispatcher.usage.indexBytes);
    }
    expect(most / 2 ** 20).toBeCloseTo(0.87, 1);
    expect(most).toBeLessThanOrEqual(2 ** 20);
    expect([199_999, 0].map((i) => serve(distinct(i)).cacheDecision)).toEqual(['hit', 'miss_min_load']);
  });

  test('can be turned off while running', () => {
    const { picker, serve } = setUp(2);
    serve(prompt(document('a')));
    picker.reconfigure([{}, {}], { prefix: { approx_tree: { enabled: false } } });
    expect([serve(prompt(document('a'))).cacheDecision, picker.dispatcher.usage.indexBytes]).toEqual(['no_tree', 0]);
  });
});
