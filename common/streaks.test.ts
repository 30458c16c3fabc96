import { expect, test } from 'vitest';
import { Streaks } from './streaks.js';

test('a finding is told of once when it has lasted, and starts again after a review without it', () => {
  const streaks = new Streaks<string>(2, String);
  const reviews = ['ab', 'a', 'ab', 'ab', 'b', 'ab', 'ab'].map((found) => {
    const fresh = streaks.review([...found]);
    return `${fresh.join('')}/${streaks.lasting.join('')}`;
  });
  expect(reviews).toEqual(['/', 'a/a', '/a', 'b/ab', '/b', '/b', 'a/ab']);
});
