import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { faults } from './schedule.js';

const page = new URL('../../docs/failure-modes.md', import.meta.url);

test('each documented failure names tests that exist, and each fault is documented', () => {
  const [failures] = readFileSync(page, 'utf8').split('## The chaos suite');
  const cells = failures.match(/^\| (?!Failure |-).*/gm).map((row) => row.split('|').at(-2).trim());
  const named = cells.flatMap((cell) => cell.split(', '));
  const files = named.flatMap((one) => /\((.+\.test\.ts)\)$/.exec(one)?.[1] ?? []);
  expect(files.filter((file) => !existsSync(new URL(file, page)))).toEqual([]);
  expect(new Set(named.filter((one) => !one.endsWith('.test.ts)')))).toEqual(
    new Set(Object.keys(faults).map((name) => `\`${name}\``)),
  );
});
