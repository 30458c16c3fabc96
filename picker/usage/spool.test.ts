import { cpSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { packagePath } from '../../common/package.js';
import { readSegment } from '../../common/usage-record.js';
import { scratchFolder } from '../../test/harness/command.js';
import { usageRecord } from '../../test/harness/records.js';
import { Totals } from './ledger.js';
import { Spool } from './spool.js';

function setUp(maxBytes = 1e9) {
  const { path: folder, remove } = scratchFolder();
  onTestFinished(remove);
  const errors = [];
  const open = async () => {
    const totals = new Totals();
    const spool = await Spool.open({ folder, maxBytes, totals, log: { error: (_, message) => errors.push(message) } });
    return { spool, totals, spent: () => totals.get('team', '2090-01') };
  };
  return { folder, errors, open };
}

const idsIn = (segment) => readSegment(segment.read()).records.map(({ request_id }) => request_id);

test('what was appended is there after a crash, and counts as spend until control has stored it', async () => {
  const { open } = setUp();
  const { spool: crashed } = await open();
  crashed.append(usageRecord({ request_id: 'a', is_final: false, cost_micros: '5' }));
  crashed.append(usageRecord({ request_id: 'a', cost_micros: '8', replaces_micros: '5' }));

  const { spool, spent } = await open();
  spool.append(usageRecord({ request_id: 'b', cost_micros: '1' }));
  const oldest = spool.oldest();
  expect([idsIn(oldest), spent()]).toEqual([['a', 'a'], 9n]);
  await spool.take(oldest.batchName).remove();
  expect([idsIn(spool.oldest()), spent(), (await open()).spent()]).toEqual([['b'], 1n, 1n]);
});

test('records that the disk refuses are delivered from memory', async () => {
  const { folder, errors, open } = setUp();
  const { spool } = await open();
  rmSync(folder, { recursive: true });
  for (const request_id of ['a', 'b']) spool.append(usageRecord({ request_id }));
  expect([idsIn(spool.oldest()), errors]).toEqual([['a', 'b'], [expect.stringContaining('held in memory')]]);
  mkdirSync(folder);
  spool.append(usageRecord());
  expect(readdirSync(folder)).toHaveLength(1);
});

test('a segment whose file has been removed is not taken for an empty one', async () => {
  const { folder, open } = setUp();
  const { spool } = await open();
  spool.append(usageRecord());
  rmSync(folder, { recursive: true });
  expect(() => spool.oldest().read()).toThrow('ENOENT');
});

test("a removed file's records count as lost, also those of an earlier run, and those in memory do not", async () => {
  const { folder, open } = setUp();
  const { spool: earlier } = await open();
  for (let i = 0; i < 3; i++) earlier.append(usageRecord());
  const { spool } = await open();
  rmSync(folder, { recursive: true });
  spool.append(usageRecord({ request_id: 'in-memory' }));
  expect(() => spool.read(spool.oldest())).toThrow('ENOENT');
  spool.take(spool.oldest().batchName);
  expect([spool.read(spool.oldest()), spool.droppedRecords]).toEqual([expect.stringContaining('in-memory'), 3]);
});

test('a file that is removed to free a full disk is counted once, however often the rest is sent', async () => {
  const { folder, open } = setUp();
  const { spool } = await open();
  spool.append(usageRecord());
  const segment = spool.oldest();
  segment.unwritten = `${JSON.stringify(usageRecord())}\n`;
  rmSync(folder, { recursive: true });
  for (let i = 0; i < 2; i++) expect(readSegment(spool.read(segment)).records).toHaveLength(1);
  expect(spool.droppedRecords).toBe(1);
});

test('it stops growing at its limit, says so once, and counts what it loses', async () => {
  const { errors, open } = setUp(10_000);
  const { spool } = await open();
  for (let i = 0; i < 100; i++) spool.append(usageRecord());
  expect([spool.bytes < 11_000, errors.length]).toEqual([true, 1]);
  expect(spool.droppedRecords + idsIn(spool.oldest()).length).toBe(100);
});

test('format 1 opens whole, and a newer one is refused and kept', async () => {
  const { folder, open } = setUp();
  cpSync(packagePath('test/fixtures/formats/spool-1.jsonl'), join(folder, '1-a.jsonl'));
  const { spool, totals } = await open();
  expect(readSegment(spool.oldest().read())).toMatchObject({ damagedLines: 0, records: { length: 4 } });
  expect([...totals].map(({ micros }) => micros)).toEqual(Array(8).fill(32_000_000n));

  writeFileSync(join(folder, '2-b.jsonl'), '{"format":2}\n');
  await expect(open()).rejects.toThrow('a newer llmgw wrote it');
  expect(readdirSync(folder)).toHaveLength(2);
});
