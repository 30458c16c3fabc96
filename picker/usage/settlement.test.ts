// Envoy reports a request that has ended without its picker's answer, to that picker or to another.
import { expect, test } from 'vitest';
import type { Member } from '../../test/harness/virtual-team.js';
import { startTrio } from '../../test/harness/virtual-trio.js';
import { Accounting } from './accounting.js';
import { readMeter } from './meter-reading.js';
import { outcomeOfReport } from './report.js';
import { Settlement } from './settlement.js';

const price = { input: 0, cached: 0, output: 0 };
const bill = { servedModel: 'm', promptTokens: 50_000, price, scopeIds: [] };

function start() {
  const trio = startTrio([{ max_concurrency: 1 }]);
  const seen = { lines: [], requests: 0, promptTokens: 0, records: [] };
  const countTokens = ({ usage }) => (seen.promptTokens += usage?.promptTokens ?? 0);
  const metrics = { countTokens, record: (outcome) => (seen.requests++, countTokens(outcome)) };
  const log = { info: (_, message) => seen.lines.push(message) };
  const spool = { append: ({ ending, prompt_tokens }) => seen.records.push(`${ending} ${prompt_tokens}`) };
  const finished = [];
  const settle = (member: Member) => {
    const finishRequest = (id) => member === trio.a && finished.push(id);
    const accounting = new Accounting({ dispatched: () => undefined }, spool);
    const settlement = new Settlement({ team: member.team, accounting, metrics, finishRequest, log });
    member.onUnanswered = (end) => settlement.settleUnanswered(end);
    return { accounting, settlement };
  };
  const pickers = { own: settle(trio.a), another: settle(trio.b), coordinating: settle(trio.coordinator) };

  function reportTo(picker: string) {
    const note = { awaitedPicker: trio.a.team.requester.seed };
    const reply = { status: 499, details: 'downstream_remote_disconnect', bodyBytes: 0, meter: readMeter(undefined) };
    pickers[picker].settlement.settle(outcomeOfReport({ requestId: 'id', note, attempts: 0, durationMs: 1, reply }));
    trio.clock.advance(5);
  }
  return { ...trio, seen, finished, reportTo, accounting: pickers.own.accounting };
}

test.each([
  { picker: 'own', lines: ['request'] },
  { picker: 'another', lines: ['request', 'dispatch abandoned'] },
  { picker: 'coordinating', lines: ['request', 'dispatch abandoned'] },
])('reported to its $picker picker, it is counted once, and pays only for a prefill', ({ picker, lines }) => {
  for (const isPrefilled of [false, true]) {
    const { seen, reportTo, accounting } = start();
    accounting.dispatched('id', { bill: { ...bill, isPrefilled } }, {});
    reportTo(picker);
    const promptTokens = isPrefilled ? 50_000 : 0;
    expect(seen).toEqual({ lines, requests: 1, promptTokens, records: ['unknown 50000', `cancelled ${promptTokens}`] });
  }
});

test.each([
  { picker: 'own', order: 'aaaba' },
  { picker: 'another', order: 'aaaba' },
  { picker: undefined, order: 'aabab' },
])('reported to $picker picker, its tenant and another take turns as $order', ({ picker, order }) => {
  const { turnsAfter, reportTo, accounting } = start();
  const turns = turnsAfter((_, { charge }) => {
    accounting.dispatched('id', { bill, charge }, {});
    if (picker) reportTo(picker);
  });
  expect(turns).toBe(order);
});

test('a second report corrects nothing again', () => {
  const { seen, reportTo, accounting } = start();
  accounting.dispatched('id', { bill }, {});
  for (const picker of ['another', 'own']) reportTo(picker);
  expect(seen.records).toEqual(['unknown 50000', 'cancelled 0']);
});

test('a picker that has handed its models over is still told', () => {
  const { clock, a, seen, reportTo, accounting } = start();
  accounting.dispatched('id', { bill }, {});
  a.team.leave();
  clock.advance(5);
  reportTo('another');
  expect(seen.records).toEqual(['unknown 50000', 'cancelled 0']);
});

test('if its picker cannot be reached, it is counted and logged all the same', () => {
  const { clock, a, seen, reportTo, accounting } = start();
  accounting.dispatched('id', { bill }, {});
  a.isAlive = false;
  clock.advance(2000);
  reportTo('another');
  expect(seen).toMatchObject({ lines: ['request'], requests: 1, records: ['unknown 50000'] });
});

test.each(['own', 'another'])(
  'reported to %s picker before any decision, it is finished and has no record',
  (picker) => {
    const { seen, finished, reportTo } = start();
    reportTo(picker);
    expect(finished).toEqual(['id']);
    expect(seen).toMatchObject({ lines: ['request'], requests: 1, records: [] });
  },
);

test('a decision outlasts any number of requests that engines have answered', () => {
  const { seen, reportTo, accounting } = start();
  accounting.dispatched('id', { bill }, {});
  for (let i = 0; i < 20_000; i++) {
    accounting.dispatched(`${i}`, { bill }, {});
    accounting.answered(`${i}`);
  }
  reportTo('another');
  expect(seen.records.at(-1)).toBe('cancelled 0');
});
