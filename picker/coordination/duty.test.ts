import { pino } from 'pino';
import { expect, test, vi } from 'vitest';
import { VirtualTeam } from '../../test/harness/virtual-team.js';
import { Duty } from './duty.js';

function start(count: number) {
  const team = new VirtualTeam([{}]);
  const { clock } = team;
  const pickers = Array.from({ length: count }, () => ({
    member: team.start(),
    isInStep: true,
    isServing: false,
    dismissEnvoys: vi.fn(),
  }));
  for (const picker of pickers) {
    new Duty({
      team: picker.member.team,
      isInStep: () => picker.isInStep,
      setServing: (isServing) => (picker.isServing = isServing),
      dismissEnvoys: picker.dismissEnvoys,
      clock,
      log: pino({ enabled: false }),
    }).start();
  }
  const servingAfter = (ms: number) => (clock.advance(ms), pickers.map(({ isServing }) => isServing));
  expect(servingAfter(1000)).not.toContain(false);
  return { pickers, servingAfter };
}

test('a picker that alone has lost control stands aside after ten seconds, and returns with it', () => {
  const { pickers, servingAfter } = start(3);
  const stale = pickers.find(({ member }) => member.team.coordinates('m'));
  stale.isInStep = false;
  expect(servingAfter(9000)).not.toContain(false);
  expect(servingAfter(2000)).toEqual(pickers.map((one) => one !== stale));
  expect(stale.member.team.coordinates('m')).toBe(false);
  stale.isInStep = true;
  expect(servingAfter(500)).not.toContain(false);
});

test('only a picker that stands aside dismisses its Envoys, and does so as often as they may come back', () => {
  const { pickers, servingAfter } = start(3);
  const dismissesWithin = (ms: number) => {
    for (const { dismissEnvoys } of pickers) dismissEnvoys.mockClear();
    servingAfter(ms);
    return pickers.map(({ dismissEnvoys }) => dismissEnvoys.mock.calls.length > 0);
  };
  pickers[0].isInStep = false;
  expect(dismissesWithin(9000)).toEqual([false, false, false]);
  for (const ms of [2000, 500]) expect(dismissesWithin(ms)).toEqual([true, false, false]);
  pickers[0].isInStep = true;
  expect(dismissesWithin(500)).toEqual([false, false, false]);
});

test('all serve when most have lost control, in whatever order they did', () => {
  const { pickers, servingAfter } = start(3);
  for (const [i, picker] of pickers.entries()) {
    picker.isInStep = false;
    for (const ms of [11_000, 250, 11_000]) expect(servingAfter(ms)).toEqual([i > 0, true, true]);
  }
});

test('a picker that stands aside is a successor to one that stops, but not the other way round', () => {
  const { pickers, servingAfter } = start(2);
  const [aside, stopping] = pickers.map(({ member }) => member.team);
  pickers[0].isInStep = false;
  expect(servingAfter(11_000)).toEqual([false, true]);
  stopping.stop();
  expect(servingAfter(250)[0]).toBe(true);
  expect([stopping.hasSuccessor, aside.hasSuccessor]).toEqual([true, false]);
});

test('a picker that stands aside returns when its peer dies', () => {
  const { pickers, servingAfter } = start(2);
  pickers[0].isInStep = false;
  expect(servingAfter(11_000)).toEqual([false, true]);
  pickers[1].member.isAlive = false;
  expect(servingAfter(1500)[0]).toBe(true);
});
