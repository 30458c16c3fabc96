import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sum } from '../../common/sum.js';
import type { Member } from '../../test/harness/virtual-team.js';
import { replicaIn, startTrio } from '../../test/harness/virtual-trio.js';
import { coordinationKeys } from './keys.js';

const leasesOf = (member: Member) => sum(member.fleet.replicas.map(({ load }) => load.inflight));
const queueOf = (member: Member) => sum([...member.dispatcher.usage.lanes].map(({ queue }) => queue.size));

test('a silent coordinator is replaced within a second, and a ticket keeps its deadline', () => {
  const { team, clock, coordinator, a, b, book } = startTrio([{ max_concurrency: 1 }], { queue_ttl: '10s' });
  book(a);
  const waiting = book(b);
  clock.advance(5000);
  coordinator.isAlive = false;
  clock.advance(1005);
  expect(team.coordinators.map((one) => [leasesOf(one), queueOf(one)])).toEqual([[1, 1]]);
  clock.advance(3980);
  expect(waiting.answers).toEqual([]);
  clock.advance(20);
  expect(replicaIn(waiting)).toBe('ttl');
});

test("a tenant's requests keep their order across a hand-over, whichever pickers have them", () => {
  const { clock, coordinator, a, b, book, scrape } = startTrio([{ max_concurrency: 1 }]);
  scrape(0);
  const requests = [a, a, b, coordinator, a, b, coordinator].map((member) => book(member));
  coordinator.team.leave();
  clock.advance(20);
  for (const [i, { booking }] of requests.entries()) {
    expect(requests.filter(replicaIn)).toEqual(requests.slice(0, i + 1));
    booking.end();
    clock.advance(5);
  }
});

test('after a hand-over, the request that gives way in a full queue is still the newest', () => {
  const { clock, coordinator, a, b, book, scrape } = startTrio([{ max_concurrency: 1 }], { queue_capacity: 4 });
  scrape(0);
  book(a);
  const waiting = [a, b, b, a].map((member) => book(member, { band: 'bronze' }));
  coordinator.team.leave();
  clock.advance(20);
  for (const member of [a, b]) book(member, { band: 'platinum' });
  expect(waiting.map(replicaIn)).toEqual([undefined, undefined, 'displaced', 'displaced']);
});

test("a dead picker's streams keep their slots until a scrape shows that they have ended", () => {
  const { clock, a, b, book, scrape } = startTrio([{ max_concurrency: 2 }]);
  scrape(0);
  for (const member of [a, a]) book(member);
  const waiting = book(b);
  a.isAlive = false;
  clock.advance(2000);
  scrape(2);
  expect(waiting.answers).toEqual([]);
  scrape(1);
  clock.advance(5);
  expect(replicaIn(waiting)).toBe('r0');
});

test('a successor counts a request once, though both a scrape and its picker have told of it', () => {
  const { clock, coordinator, a, b, book, scrape } = startTrio([{ max_concurrency: 3 }]);
  for (const member of [a, coordinator]) book(member);
  scrape(2);
  coordinator.isAlive = false;
  clock.advance(1500);
  expect([book(b), book(b)].map(replicaIn)).toEqual(['r0', undefined]);
});

test.each([0, 1, 2])("a successor gives away no slot while picker %i's lease is on its way", (holder) => {
  const { team, clock, coordinator, book, scrape } = startTrio([{ max_concurrency: 1 }]);
  scrape(0);
  const running = book(team.members[holder]);
  const waiting = team.members.map((member) => book(member));
  coordinator.team.leave();
  clock.advance(20);
  expect(waiting.filter(replicaIn)).toEqual([]);
  running.booking.end();
  clock.advance(5);
  expect(waiting.filter(replicaIn)).toHaveLength(1);
});

test('a successor keeps slots free for a higher band that only its predecessor has seen', () => {
  const { clock, coordinator, a, book } = startTrio([{ max_concurrency: 8 }]);
  for (const { booking } of [1, 2, 3].map(() => book(coordinator, { band: 'platinum' }))) booking.end();
  clock.advance(2000);
  coordinator.isAlive = false;
  clock.advance(1500);
  const flood = Array.from({ length: 8 }, () => book(a, { band: 'bronze' }));
  expect(flood.filter(replicaIn).length).toBeLessThanOrEqual(5);
});

test('the warm replicas are still known after every picker has been replaced', () => {
  const { team, clock, a, book } = startTrio(Array(8).fill({}));
  const prompts = [1, 2, 3, 4, 5].map((hash) => ({ prefix: { hashes: [hash], bytes: 256 }, promptTokens: 64 }));
  const serve = (member: Member) =>
    prompts.map((prompt) => {
      const asked = book(member, prompt);
      asked.booking.end();
      return replicaIn(asked);
    });
  const homes = serve(a);
  for (const [i, member] of [...team.members].entries()) {
    member.team.leave();
    clock.advance(1000);
    const successor = team.start(i);
    successor.team.join();
    clock.advance(2000);
    expect(serve(successor)).toEqual(homes);
  }
});

test('a picker that is cut off decides alone, and hands its requests back afterwards', () => {
  const { team, clock, coordinator, a, b, book } = startTrio([{}]);
  for (const other of [coordinator, b]) team.cut(a, other);
  const asked = book(a);
  clock.advance(1755);
  expect([replicaIn(asked), leasesOf(a), leasesOf(coordinator)]).toEqual(['r0', 1, 0]);
  team.heal();
  clock.advance(3000);
  expect([leasesOf(a), leasesOf(coordinator)]).toEqual([0, 1]);
});

test('a request goes only to a replica that its own picker has, whatever the coordinator has', () => {
  const { clock, coordinator, a, b, book } = startTrio([{}]);
  coordinator.reconfigure([undefined, {}]);
  const asked = book(a);
  clock.advance(1505);
  expect([replicaIn(asked), leasesOf(coordinator)]).toEqual(['r0', 0]);
  expect(replicaIn(book(b, { pinnedReplica: 'r0' }))).toBe('r0');
});

test('the queue stays whole while only the coordinator knows of a new replica', () => {
  const slots = { max_concurrency: 2 };
  const { clock, coordinator, a, b, book } = startTrio([slots]);
  const reconfigure = (member: Member) => {
    member.reconfigure([slots, slots], { admission: { target_waiting_per_replica: 0.5 } });
    member.team.fleetChanged();
  };
  const asked = Array.from({ length: 10 }, (_, i) => book(i % 2 ? a : b));
  reconfigure(coordinator);
  clock.advance(1000);
  expect([coordinator, a, b].map(queueOf)).toEqual([6, 0, 0]);
  for (const member of [a, b]) reconfigure(member);
  clock.advance(5000);
  expect(asked.map(replicaIn)).toEqual(['r0', 'r0', 'r1', 'r1', ...Array(6).fill(undefined)]);
  expect([leasesOf(coordinator), queueOf(coordinator)]).toEqual([4, 6]);
});

test("a picker's own breaker closes once the coordinator sends it to that replica", () => {
  const { a, book } = startTrio([{}]);
  const { health } = a.fleet.replicas[0];
  while (health.condition !== 'open') health.failed();
  book(a);
  expect(health.condition).toBe('ready');
});

test('a withdrawn replica is reported as busy by the picker that has a request on it', () => {
  const { team, clock, coordinator, a, book } = startTrio([{}]);
  const { booking } = book(a);
  for (const member of team.members) member.reconfigure([undefined, {}]);
  coordinator.isAlive = false;
  clock.advance(2000);
  expect(a.fleet.retired).toHaveLength(1);
  booking.end();
  expect(a.fleet.retired).toEqual([]);
});

test('with room to spare, the end of a request goes with the next ticket, or within a tick', () => {
  const { clock, coordinator, a, book } = startTrio([{ max_concurrency: 8 }]);
  book(a).booking.end();
  clock.advance(5);
  expect(leasesOf(coordinator)).toBe(1);
  book(a).booking.end();
  expect(leasesOf(coordinator)).toBe(1);
  clock.advance(205);
  expect(leasesOf(coordinator)).toBe(0);
});

test.each([
  { when: 'the replica is half full', others: 3, runsMs: 0 },
  { when: 'the word of room is old', others: 0, runsMs: 250 },
  { when: 'a request waits', others: 0, runsMs: 0, isOtherFull: true },
])('the end of a request is told at once when $when', ({ others, runsMs, isOtherFull }) => {
  const { clock, coordinator, a, b, book } = startTrio([{ max_concurrency: 8 }, { max_concurrency: 1 }]);
  for (let i = 0; i < others; i++) book(b, { pinnedReplica: 'r0' });
  if (isOtherFull) expect([1, 2].map(() => replicaIn(book(b, { pinnedReplica: 'r1' })))).toEqual(['r1', undefined]);
  const { booking } = book(a, { pinnedReplica: 'r0' });
  clock.advance(runsMs);
  const before = leasesOf(coordinator);
  booking.end();
  clock.advance(5);
  expect(leasesOf(coordinator)).toBe(before - 1);
});

test('room on one replica does not hold back the end of a request on another', () => {
  const { a, b, book } = startTrio([{ max_concurrency: 8 }, { max_concurrency: 1 }]);
  const { booking } = book(a, { pinnedReplica: 'r1' });
  book(a, { pinnedReplica: 'r0' });
  booking.end();
  expect(replicaIn(book(b, { pinnedReplica: 'r1' }))).toBe('r1');
});

test('models share a key exactly when fallbacks connect them, in whatever order they are listed', () => {
  const listed = Object.entries({ a: [], b: ['c'], c: [], d: ['c', 'e'], e: ['d'], f: ['f'] });
  const keys = coordinationKeys(new Map(listed));
  expect(new Set(['b', 'c', 'd', 'e'].map((model) => keys.get(model))).size).toBe(1);
  expect(new Set(keys.values()).size).toBe(3);
  expect(coordinationKeys(new Map(listed.toReversed()))).toEqual(keys);
});

const actions = ['book', 'book', 'book', 'end', 'end', 'restart', 'leave', 'cut', 'heal', 'wait'] as const;
const steps = fc.array(fc.tuple(fc.constantFrom(...actions), fc.nat(2), fc.nat(1500)), {
  minLength: 40,
  maxLength: 80,
});

test('through any restarts and partitions, each request gets one answer, and one coordinator ends up with them all', () => {
  const property = fc.property(steps, (script) => {
    const { team, clock, book } = startTrio([{ max_concurrency: 1 }, { max_concurrency: 2 }], { queue_ttl: '50m' });
    let open: (ReturnType<typeof book> & { member: Member })[] = [];
    for (const [action, index, number] of script) {
      const member = team.members[index];
      if (action === 'book') open.push({ ...book(member, { band: number % 2 ? 'gold' : 'bronze' }), member });
      else if (action === 'end') open.splice(number % open.length, 1)[0]?.booking.end();
      else if (action === 'restart') team.start(index).team.join();
      else if (action === 'leave') member.team.leave();
      else if (action === 'cut') team.cut(member, team.members[(index + 1) % 3]);
      else if (action === 'heal') team.heal();
      else clock.advance(number);
    }
    team.heal();
    for (const member of team.members) member.team.join();
    clock.advance(5000);

    open = open.filter(({ member }) => member.isAlive);
    const running = open.filter(replicaIn).length;
    expect(team.coordinators.map((one) => [leasesOf(one), queueOf(one)])).toEqual([[running, open.length - running]]);
    expect(sum(team.members.map(leasesOf))).toBe(running);
    for (let round = 0; round <= open.length; round++) {
      for (const one of open.filter(replicaIn)) one.booking.end();
      clock.advance(5);
    }
    expect(open.map(({ answers }) => answers.map(({ kind }) => kind))).toEqual(open.map(() => ['dispatch']));
    expect(team.members.map((member) => leasesOf(member) + queueOf(member))).toEqual([0, 0, 0]);
  });
  fc.assert(property, { seed: 6, numRuns: 100 });
});
