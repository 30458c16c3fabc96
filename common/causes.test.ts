import { expect, test } from 'vitest';
import { Causes } from './causes.js';

const unavailable = (cause: string) => `14 UNAVAILABLE: No connection established. Last error: ${cause}`;

test('each kind of cause is worth one line in an outage, however alike they begin', () => {
  const causes = new Causes();
  const said = ['ECONNREFUSED 127.0.0.1:1', 'ECONNREFUSED 127.0.0.2:9003', 'unable to verify the first certificate'];
  expect(said.map((cause) => causes.add(unavailable(cause)))).toEqual([true, false, true]);
  causes.clear();
  expect(causes.add(unavailable(said[0]))).toBe(true);
});

test('causes that never repeat fill only ten lines', () => {
  const causes = new Causes();
  expect(Array.from({ length: 30 }, (_, i) => causes.add('x'.repeat(i))).filter(Boolean)).toHaveLength(10);
});
