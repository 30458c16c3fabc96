import { pino } from 'pino';
import { expect, test } from 'vitest';
import { handshakeLog } from './handshake-log.js';

test('a flood of failures makes one line a minute for each cause, and ten at most', () => {
  const causes: string[] = [];
  const log = pino({}, { write: (line: string) => causes.push(JSON.parse(line).cause) });
  let nowMs = 0;
  const onFailure = handshakeLog('agent_listen', log, { nowMs: () => nowMs });
  for (; nowMs < 120_000; nowMs += 100) for (const cause of ['EXPIRED', 'FOREIGN']) onFailure(cause, '127.0.0.1');
  expect(causes.splice(0)).toEqual(['EXPIRED', 'FOREIGN', 'EXPIRED', 'FOREIGN']);

  for (let i = 1; i <= 100; i++) onFailure('X'.repeat(i), '127.0.0.1');
  expect(causes).toHaveLength(10);
});
