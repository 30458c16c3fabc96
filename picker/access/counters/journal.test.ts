import { expect, test } from 'vitest';
import { Journal } from './journal.js';

const claimOf = (requestId: string) => ({ requestId, orgId: 'o', meters: [], tokens: 1, costsMicros: [0n] });
const used = { tokens: 1, costMicros: 0n };

test('a request is forgotten a minute after its end, unless Redis may yet run its claim', () => {
  let nowMs = 0;
  const journal = new Journal({ nowMs: () => nowMs });
  const keptAt = (atMs: number) => {
    nowMs = atMs;
    journal.forgetOld();
    return journal.changedSince(0).map(({ requestId }) => requestId);
  };
  for (const id of ['running', 'unanswered', 'ended']) journal.admitted(claimOf(id), 0n);
  journal.unanswered(claimOf('unanswered'));
  for (const id of ['unanswered', 'ended']) journal.settled(claimOf(id), used);
  expect(keptAt(61_000)).toEqual(['running', 'unanswered', 'ended']);
  expect(keptAt(61_001)).toEqual(['running', 'unanswered']);
  journal.delivered(journal.changedSince(0));
  expect(keptAt(61_001)).toEqual(['running']);
});

test('at most 100,000 requests that have ended are kept', () => {
  const journal = new Journal({ nowMs: () => 0 });
  for (let i = 0; i < 100_010; i++) journal.settled(claimOf(`${i}`), used);
  expect(journal.changedSince(0).length).toBe(100_000);
});
