// What a coordinator takes back when a request does not go where it was decided.
import { expect, test } from 'vitest';
import { ticket } from '../../test/harness/virtual-picker.js';
import { startTrio } from '../../test/harness/virtual-trio.js';

const story = { prefix: { hashes: [1, 2, 3], bytes: 768 }, promptTokens: 5000, isDivisible: true };
const pair = ['prefill', 'decode'].map((role) => ({ engine: 'vllm', role }));

test.each([
  { how: 'end', isAnswered: true, decision: 'hit' },
  { how: 'cancel', isAnswered: true, decision: 'miss_min_load' },
  { how: 'end', isAnswered: false, decision: 'miss_min_load' },
])('after $how (answered: $isAnswered), the same prompt is a $decision', ({ how, isAnswered, decision }) => {
  for (const roles of [[undefined], ['prefill', 'decode']]) {
    const { clock, a, book } = startTrio(roles.map((role) => ({ engine: 'vllm', role })));
    const booking = a.team.requester.book(ticket(story), () => undefined);
    if (isAnswered) clock.advance(5);
    booking[how]();
    clock.advance(500);
    const [answer] = book(a, story).answers;
    expect([answer.cacheDecision, answer.cachedTokens > 0]).toEqual([decision, decision === 'hit']);
    expect(answer.prefill !== undefined).toBe(roles.length > 1 && decision !== 'hit');
  }
});

test('a prompt stays known if another request with it was served meanwhile', () => {
  const { clock, a, b, book } = startTrio(pair);
  const first = book(a, story);
  book(b, story).booking.end();
  first.booking.notServed();
  first.booking.cancel();
  clock.advance(500);
  expect(book(a, story).answers).toMatchObject([{ cacheDecision: 'hit', cachedTokens: 5000 }]);
});

test('a new coordinator takes back the turn of a conversation that was not sent, and keeps those that were', () => {
  const { clock, coordinator, a, book } = startTrio(pair);
  const longer = { ...story, prefix: { hashes: [1, 2, 3, 4, 5, 6], bytes: 1536 }, promptTokens: 10_000 };
  book(a, story).booking.end();
  const { booking } = book(a, longer);
  coordinator.isAlive = false;
  clock.advance(2500);
  booking.cancel();
  clock.advance(500);
  expect(book(a, longer).answers).toMatchObject([{ cachedTokens: 5000 }]);
});

test('a prefill that has ended stays known, though the decode is not sent', () => {
  const { clock, a, book } = startTrio(pair);
  const { booking } = book(a, story);
  booking.prefilled('completed');
  booking.cancel();
  clock.advance(500);
  expect(book(a, story).answers).toMatchObject([{ cacheDecision: 'hit', cachedTokens: 0 }]);
});

test.each([
  ['end', 'suspect'],
  ['cancel', 'healthy'],
])("after %s of the breakers' trial, both replicas of a pair are %s", (how, level) => {
  const { clock, coordinator, a, book } = startTrio(pair);
  const healths = coordinator.fleet.replicas.map(({ health }) => health);
  for (const health of healths) while (health.condition !== 'open') health.failed();
  clock.advance(5000);
  book(a, story).booking[how]();
  clock.advance(500);
  expect(healths.map((health) => health.levelAt(clock.nowMs()))).toEqual([level, level]);
});

test('a prefill that has had its trial does not get it back', () => {
  const { clock, coordinator, a, book } = startTrio(pair);
  const { health } = coordinator.fleet.replicas[0];
  while (health.condition !== 'open') health.failed();
  clock.advance(5000);
  const { booking } = book(a, story);
  booking.prefilled('cancelled');
  booking.cancel();
  clock.advance(500);
  expect(health.levelAt(clock.nowMs())).toBe('suspect');
});

test('a turn whose request was not sent costs nothing, or the prompt if that was prefilled', () => {
  const turnsAfter = (endFirst) => startTrio([pair[0], { ...pair[1], max_concurrency: 1 }]).turnsAfter(endFirst);
  const usual = turnsAfter((booking) => booking.end());
  expect(usual).toBe('aabab');
  expect(turnsAfter((booking) => booking.cancel())).toBe('aaaba');
  const afterPrefill = (ending: string) => turnsAfter((booking) => (booking.prefilled(ending), booking.cancel()));
  expect(['completed', 'cancelled', 'engine_broke'].map(afterPrefill)).toEqual([usual, usual, 'aaaba']);
});

test('a decision that its picker could not use leaves no prompt with the coordinator', () => {
  const { clock, coordinator, a, book } = startTrio([{}]);
  coordinator.reconfigure([undefined, {}]);
  book(a, story);
  clock.advance(1505);
  expect(book(coordinator, story).answers).toMatchObject([{ cachedTokens: 0 }]);
});

test.each([
  { isAnswered: false, cacheDecision: 'miss_min_load' },
  { isAnswered: true, cacheDecision: 'hit' },
])('a booking that moves (answered: $isAnswered) leaves a $cacheDecision behind', ({ isAnswered, cacheDecision }) => {
  const { clock, coordinator, a } = startTrio([{ max_concurrency: 2 }]);
  const booking = a.team.requester.book(ticket(story), () => undefined);
  if (isAnswered) clock.advance(5);
  booking.takeBack('moved');
  clock.advance(5);
  const answers = [];
  coordinator.dispatcher.decide(ticket(story), (answer) => answers.push(answer));
  expect(answers).toMatchObject([{ cacheDecision }]);
  expect(coordinator.fleet.replicas[0].load.inflight).toBe(1);
});
