import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { VirtualClock } from './virtual-clock.js';

describe('VirtualClock', () => {
  it('fires what falls due, each timer at its own time, and keeps the rest', () => {
    const clock = new VirtualClock();
    const firedAt = [];
    for (const delayMs of [30, 10, 20]) clock.after(delayMs, () => firedAt.push(clock.nowMs()));
    clock.advance(20);
    expect(firedAt).toEqual([10, 20]);
    clock.advance(15);
    expect(firedAt).toEqual([10, 20, 30]);
    expect(clock.nowMs()).toBe(35);
  });

  it('fires timers that other timers set within the same advance', () => {
    const clock = new VirtualClock();
    const firedAt = [];
    clock.after(5, () => clock.after(5, () => firedAt.push(clock.nowMs())));
    clock.advance(10);
    expect(firedAt).toEqual([10]);
  });

  it('takes a negative delay as none, so time never goes back', () => {
    const clock = new VirtualClock();
    const firedAt = [];
    clock.advance(7);
    clock.after(-3, () => firedAt.push(clock.nowMs()));
    clock.advance(0);
    expect(firedAt).toEqual([7]);
  });

  it('goes idle at the last live timer, not at a cancelled or infinite one', () => {
    const clock = new VirtualClock();
    clock.after(10, () => {});
    clock.after(500, () => {})();
    clock.after(Infinity, () => {});
    clock.runUntilIdle();
    expect(clock.nowMs()).toBe(10);
  });

  it('reports a timer that never stops instead of hanging', () => {
    const clock = new VirtualClock();
    const repeat = () => clock.after(1, repeat);
    repeat();
    expect(() => clock.runUntilIdle(100)).toThrow('still due after 100');
  });

  it('refuses times that make no sense', () => {
    expect(() => new VirtualClock().advance(-1)).toThrow('0 ms or more');
    expect(() => new VirtualClock().after(NaN, () => {})).toThrow('NaN');
  });

  it('fires any set of timers by time, then in the order they were set, skipping the cancelled', () => {
    fc.assert(
      fc.property(fc.array(fc.record({ delayMs: fc.nat(20), cancelled: fc.boolean() }), { size: 'large' }), (specs) => {
        const clock = new VirtualClock();
        const timers = specs.map((spec, id) => ({ ...spec, id }));
        const fired = [];
        for (const timer of timers) {
          const cancel = clock.after(timer.delayMs, () => fired.push(timer));
          if (timer.cancelled) cancel();
        }
        clock.runUntilIdle();
        expect(fired).toEqual(timers.filter((timer) => !timer.cancelled).sort((a, b) => a.delayMs - b.delayMs));
      }),
      { seed: 1 },
    );
  });
});
