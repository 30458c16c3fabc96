import { describe, expect, test } from 'vitest';
import { ticket, VirtualPicker } from '../../test/harness/virtual-picker.js';

/** Requests are known by a name. With `max_concurrency: 1` and a ceiling of 0, exactly one runs at a time. */
function setUp(admission = {}, endpoints: object[] = [{ max_concurrency: 1 }]) {
  const bands = ['bronze', 'silver', 'gold'].map((name, i) => ({ name, priority: i, saturation_ceiling: 0 }));
  const picker = new VirtualPicker(endpoints, { admission: { bands, ...admission } });
  const [log, leases] = [[], new Map()];
  const send = (name: string, fields = {}) =>
    picker.dispatcher.decide(ticket({ requestId: name, ...fields }), (decision) => {
      log.push(decision.kind === 'dispatch' ? name : `${name} ${decision.reason}`);
      if (decision.kind === 'dispatch')
        leases.set(name, Object.assign(decision.lease, { on: decision.replicas[0].endpoint.id }));
    });
  const sendMany = (count: number, name: string, fields = {}) => {
    const before = log.length;
    for (let i = 0; i < count; i++) send(`${name}${i}`, fields);
    return log.length - before;
  };
  /** Ends each request as soon as it starts, until none is left. */
  const finishAll = () => {
    for (const lease of leases.values()) lease.release();
    return log;
  };
  return { ...picker, picker, log, leases, send, sendMany, finishAll };
}

describe('order', () => {
  test('bands go from the highest, each in order of arrival, and no band means the default', () => {
    const { send, finishAll } = setUp();
    for (const [name, band] of Object.entries({
      first: 'gold',
      b1: 'bronze',
      s1: undefined,
      g1: 'gold',
      b2: 'bronze',
      g2: 'gold',
    })) {
      send(name, { band });
    }
    expect(finishAll()).toEqual(['first', 'g1', 'g2', 's1', 'b1', 'b2']);
  });

  test("a late tenant's request does not wait for an earlier tenant's backlog", () => {
    const { send, sendMany, finishAll } = setUp();
    sendMany(100, 'flood', { tenant: 'a', promptTokens: 1000 });
    send('late', { tenant: 'b' });
    expect(finishAll().indexOf('late')).toBeLessThanOrEqual(3);
  });

  test.each([
    ['a cap that an engine may ignore buys no more turns than no cap', true, 19],
    ['a small cap that holds buys more turns', undefined, 39],
  ])('%s', (_, isCapLoose, turns) => {
    const { send, sendMany, finishAll } = setUp();
    send('running');
    sendMany(40, 'a', { tenant: 'a', promptTokens: 0, maxOutputTokens: undefined });
    sendMany(40, 'b', { tenant: 'b', promptTokens: 0, maxOutputTokens: 1, isCapLoose });
    const firstForty = finishAll().slice(1, 41);
    expect(firstForty.filter((name) => name.startsWith('b')).length).toBe(turns);
  });

  test('a band that has stood still for the starvation limit gets one request through', () => {
    const { send, sendMany, leases, log, clock } = setUp({ starvation_limit: '5s' });
    sendMany(20, 'g', { band: 'gold' });
    send('b0', { band: 'bronze' });
    send('b1', { band: 'bronze' });
    for (let second = 1; second <= 11; second++) {
      clock.advance(1000);
      leases.get(log.at(-1)).release();
    }
    expect(log.join(' ')).toBe('g0 g1 g2 g3 g4 b0 g5 g6 g7 g8 b1 g9');
  });

  test('a band with a request running is not starving, however long that runs', () => {
    const { sendMany, picker, fleet, clock } = setUp({ bands: undefined }, [{ max_concurrency: 16 }]);
    sendMany(100, 'b', { band: 'bronze', promptTokens: 1 });
    for (let second = 0; second < 25; second++) {
      clock.advance(1000);
      picker.scrape(fleet.replicas[0], undefined);
    }
    expect(fleet.replicas[0].load.inflight).toBe(15);
  });

  test('a request that waits for one replica does not hold up those that can use another', () => {
    const { send, leases, log } = setUp({}, [{ max_concurrency: 1 }, { max_concurrency: 1, max_context: 100 }]);
    send('on r0', { pinnedReplica: 'r0' });
    send('on r1');
    send('pinned', { pinnedReplica: 'r0' });
    send('long', { promptTokens: 500 });
    send('short');
    leases.get('on r1').release();
    expect(log).toEqual(['on r0', 'on r1', 'short']);
  });
});

describe('leaving the queue', () => {
  test("a request expires after its band's TTL", () => {
    const bands = [
      { name: 'a', priority: 1, saturation_ceiling: 0, queue_ttl: '2s' },
      { name: 'b', priority: 0, saturation_ceiling: 0 },
    ];
    const { send, log, clock } = setUp({ bands, queue_ttl: '3s' });
    for (const name of ['running', 'a', 'b']) send(name, { band: name });
    expect([1999, 1, 1000].map((ms) => (clock.advance(ms), log.at(-1)))).toEqual(['running', 'a ttl', 'b ttl']);
  });

  test('one that is withdrawn is never heard of again', () => {
    const { send, finishAll, clock } = setUp();
    send('running');
    send('gone')?.();
    clock.advance(1e6);
    expect(finishAll()).toEqual(['running']);
  });

  test('when the last replica goes, those who wait are told at once', () => {
    const { send, log, picker, fleet } = setUp();
    send('running');
    send('waiting');
    for (let i = 0; i < 3; i++) fleet.replicas[0].health.probeRefused();
    picker.scrape(fleet.replicas[0], undefined);
    expect(log).toEqual(['running', 'waiting no_endpoint']);
  });

  test('a new replica takes those who wait', () => {
    const { sendMany, log, picker } = setUp();
    sendMany(2, 'r');
    picker.reconfigure([{ max_concurrency: 1 }, { max_concurrency: 1 }]);
    expect(log).toEqual(['r0', 'r1']);
  });
});

describe('a full queue', () => {
  test.each([
    [{ queue_capacity_per_tenant: 2 }],
    [{ queue_capacity_per_band: 2 }],
    [{ queue_capacity: 2 }],
    [{ queue_size_per_tenant: '2KiB' }],
    [{ queue_size_per_band: '2KiB' }],
    [{ queue_size: '2KiB' }],
  ])('refuses the newcomer under %j', (limit) => {
    const { sendMany, log } = setUp(limit);
    sendMany(4, 'r', { bodyBytes: 1024 });
    expect(log).toEqual(['r0', 'r3 full']);
  });

  test("gives a higher band the places of the lowest band's newest, and never the other way round", () => {
    const { send, sendMany, log } = setUp({ queue_size: '4KiB' });
    sendMany(4, 'b', { band: 'bronze', bodyBytes: 1024 });
    send('silver', { band: 'silver', bodyBytes: 1024 });
    send('gold', { band: 'gold', bodyBytes: 2048 });
    send('late', { band: 'bronze', bodyBytes: 1024 });
    expect(log).toEqual(['b0', 'b3 displaced', 'b2 displaced', 'late full']);
  });

  test('cannot be held by one tenant against another', () => {
    const { sendMany, log } = setUp({ queue_capacity_per_band: 4 });
    sendMany(5, 'a', { tenant: 'a' });
    sendMany(3, 'b', { tenant: 'b' });
    expect(log).toEqual(['a0', 'a4 displaced', 'a3 displaced', 'b2 full']);
  });
});

describe('headroom', () => {
  const usual = (endpoints: object[], admission = {}) => setUp({ bands: undefined, ...admission }, endpoints);

  test.each([
    ['platinum', 36],
    ['silver', 34],
    ['bronze', 31],
  ])('a burst of %s alone fills 32 slots to %i', (band, admitted) => {
    expect(usual([{ max_concurrency: 32 }]).sendMany(100, 'r', { band, promptTokens: 1 })).toBe(admitted);
  });

  test('a band whose ceiling is 1000 is never held, and neither is anyone with admission off', () => {
    const bands = [{ name: 'probe', priority: 1, saturation_ceiling: 1000 }];
    expect(usual([{ max_concurrency: 1 }], { bands }).sendMany(5000, 'r')).toBe(5000);
    expect(usual([{ max_concurrency: 1 }], { enabled: false }).sendMany(50, 'r', { band: 'bronze' })).toBe(50);
  });

  test.each([
    [0.8, 'bronze', 1],
    [0.85, 'bronze', 0],
    [0.85, 'platinum', 1],
    [0.91, 'platinum', 0],
  ])('at a KV usage of %f, %s gets %i in', (kvUsage, band, admitted) => {
    const { picker, fleet, sendMany } = usual([{ max_concurrency: 32 }]);
    picker.scrape(fleet.replicas[0], { running: 1, waiting: 0, kvUsage });
    expect(sendMany(1, 'r', { band })).toBe(admitted);
  });

  test('a burst of long prompts is held by the memory it will take, before any scrape shows it', () => {
    const { picker, fleet, sendMany } = usual([{ max_concurrency: 32 }]);
    picker.scrape(fleet.replicas[0], { running: 0, waiting: 0, kvUsage: 0, cacheTokens: 100_000 });
    expect(sendMany(32, 'r', { band: 'platinum', promptTokens: 20_000 })).toBe(5);
  });

  test("someone else's load counts, and an idle replica always admits one", () => {
    const { picker, fleet, sendMany, log } = usual([{ max_concurrency: 4 }]);
    picker.scrape(fleet.replicas[0], { running: 4, waiting: 9, kvUsage: 0.5 });
    expect(sendMany(2, 'r', { band: 'bronze' })).toBe(0);
    picker.scrape(fleet.replicas[0], { running: 0, waiting: 0, kvUsage: 1 });
    expect(log).toEqual(['r0']);
  });

  test('slots stay free for what a higher band has lately used, until that is forgotten', () => {
    const { sendMany, finishAll, fleet, clock } = usual([{ max_concurrency: 32 }]);
    sendMany(10, 'p', { band: 'platinum', promptTokens: 1 });
    finishAll();
    expect(sendMany(100, 's', { band: 'silver', promptTokens: 1 })).toBe(32 - 10 - 2);
    clock.advance(301_000);
    sendMany(100, 't', { band: 'silver', promptTokens: 1 });
    expect(fleet.replicas[0].load.inflight).toBe(34);
  });

  test("a lower band's prefills are bounded and leave one replica clear, and a first token lets the next in", () => {
    const { send, sendMany, leases, log, dispatcher } = usual(Array(3).fill({ max_concurrency: 32 }));
    for (const id of ['r0', 'r1', 'r2']) send(id, { band: 'platinum', pinnedReplica: id, promptTokens: 0 });
    for (const lease of leases.values()) lease.firstToken();
    expect(sendMany(10, 'b', { band: 'bronze', promptTokens: 1500 })).toBe(2);
    dispatcher.firstToken('b0');
    expect(log.slice(3)).toEqual(['b0', 'b1', 'b2']);

    send('urgent', { band: 'platinum', promptTokens: 1000 });
    expect([leases.get('b1').on, leases.get('b2').on]).not.toContain(leases.get('urgent').on);
  });

  test("a request takes a slot for each sequence, and the engine's count of them is not taken for someone else's", () => {
    const { sendMany, picker, fleet, leases } = usual([{ max_concurrency: 32 }]);
    expect(sendMany(10, 'r', { sequences: 8 })).toBe(5);
    picker.scrape(fleet.replicas[0], { running: 32, waiting: 8, kvUsage: 0.1 });
    for (const name of ['r0', 'r1']) leases.get(name).release();
    expect(leases.size).toBe(7);
  });

  test('one large batch of a higher band does not make lower bands keep its slots free', () => {
    const { send, sendMany, finishAll } = usual([{ max_concurrency: 64 }]);
    send('batch', { band: 'platinum', sequences: 256 });
    finishAll();
    expect(sendMany(100, 's', { promptTokens: 1 })).toBe(57);
  });

  test("a guess at the engine's speed holds whole replies back only while a higher band is active", () => {
    const admitted = [1000, 11_000].map((quietMs) => {
      const { send, sendMany, finishAll, clock } = usual(Array(2).fill({ max_concurrency: 32 }));
      send('p', { band: 'platinum' });
      finishAll();
      clock.advance(quietMs);
      return sendMany(20, 'b', { band: 'bronze', streamed: false, promptTokens: 2000 });
    });
    expect(admitted).toEqual([2, 20]);
  });

  test('a prefill whose end is never reported stops counting', () => {
    const { sendMany, log, clock } = usual([{ max_concurrency: 32 }]);
    sendMany(2, 'b', { band: 'bronze', promptTokens: 2000 });
    expect(log).toEqual(['b0']);
    clock.advance(1000);
    expect(log).toEqual(['b0', 'b1']);
  });
});
