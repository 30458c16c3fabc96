import { expect, test } from 'vitest';
import { Watchdog } from './watchdog.js';

/** The second at which it gives the engine up, looking once a second for ten minutes with a limit of 90 s. */
async function verdict(signAt, tryWork, secondsOf = (i) => i) {
  let seconds = 0;
  const watchdog = new Watchdog({ tryWork }, 90_000, { nowMs: () => seconds * 1000 });
  for (let i = 0; i < 600; i++) {
    seconds = secondsOf(i);
    if (watchdog.isStalled({ sign: signAt(seconds) })) return seconds;
    await Promise.resolve();
  }
  return 'well';
}

const [hangs, works, fails] = [() => new Promise(() => {}), async () => true, async () => false];

test.each([
  ['makes tokens, though too busy to answer', (at) => at, hangs, 'well'],
  ['is idle, and works when asked', () => 7, works, 'well'],
  ['has no metrics, and says that it is well', () => true, hangs, 'well'],
  ['stops making tokens', (at) => Math.min(at, 100), hangs, 190],
  ['answers only with errors', () => 7, fails, 90],
  ['answers nothing at all', () => false, fails, 90],
])('an engine that %s', async (_, signAt, tryWork, expected) => expect(await verdict(signAt, tryWork)).toBe(expected));

test('an agent that was itself frozen does not blame an idle engine', async () => {
  expect(
    await verdict(
      () => 7,
      works,
      (i) => (i < 5 ? i : i + 3600),
    ),
  ).toBe('well');
});
