import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { create } from '@bufbuild/protobuf';
import { expect, onTestFinished, test, vi } from 'vitest';
import { hashApiKey } from '../../common/api-key.js';
import { packagePath } from '../../common/package.js';
import { VirtualClock } from '../../common/virtual-clock.js';
import { UpdateSchema } from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import { scratchFolder } from '../../test/harness/command.js';
import { TenancyFile } from './tenancy-file.js';
import { TenancyCopy } from './tenancy-copy.js';

function setUp(text?: string) {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const path = join(folder.path, 'tenancy.jsonl');
  if (text !== undefined) writeFileSync(path, text);
  const [clock, log] = [new VirtualClock(), { warn: vi.fn(), error: vi.fn() }];
  const open = async () => {
    const tenancy = new TenancyCopy();
    const file = new TenancyFile(path, tenancy, clock, log);
    const isWhole = await file.load();
    const update = (fields: object) => {
      const parts = [create(UpdateSchema, fields)];
      tenancy.apply(parts);
      return file.save(parts);
    };
    return { tenancy, file, isWhole, update, ids: [...tenancy.directory.scopes.keys()] };
  };
  return { path, open, clock, log };
}

test('a change costs the file one short line, however many keys there are', async () => {
  const { path, open } = setUp();
  const { update } = await open();
  await update({
    version: 1n,
    startsSnapshot: true,
    scopes: Array.from({ length: 5000 }, (_, i) => ({ id: `k${i}` })),
  });
  const before = statSync(path);
  await update({ version: 2n, removedScopes: ['k7'] });
  expect([statSync(path).ino, statSync(path).size - before.size < 100]).toEqual([before.ino, true]);
  const { ids, tenancy } = await open();
  expect([ids.length, ids.includes('k7'), tenancy.version]).toEqual([4999, false, 2n]);
});

const state = { version: 1n, storedBatch: 'first', pickers: 3 };
const total = (scopeId: string) => ({ ...state, spend: [{ scopeId, period: '2090-01', micros: '5' }] });

async function withTotalsPutOff() {
  const { path, open, clock, log } = setUp();
  const { update, file } = await open();
  const onDisk = async () => [...(await open()).tenancy.ledger.stored].map(({ scopeId }) => scopeId).join('');
  await update({ ...state, startsSnapshot: true });
  for (const scopeId of ['a', 'b']) await update(total(scopeId));
  expect(await onDisk()).toBe('');
  return { path, clock, log, update, file, onDisk };
}

test.each([
  ['a new version', { version: 2n }],
  ["the picker's own batch", { storedBatch: 'next' }],
  ['a picker that joins', { pickers: 4 }],
])("other pickers' totals wait for the write that %s brings", async (_, change) => {
  const { update, onDisk } = await withTotalsPutOff();
  await update({ ...total('c'), ...change });
  expect(await onDisk()).toBe('abc');
});

test('when nothing follows them, they are written within a second', async () => {
  const { clock, onDisk } = await withTotalsPutOff();
  clock.advance(1000);
  await expect.poll(onDisk).toBe('ab');
});

test('when their write fails, the log says so, and the next update makes up for it', async () => {
  const { path, clock, log, update, onDisk } = await withTotalsPutOff();
  rmSync(path);
  mkdirSync(path);
  clock.advance(1000);
  await expect.poll(() => log.warn).toHaveBeenCalled();
  expect(log.warn).toHaveBeenCalledExactlyOnceWith({ cause: expect.stringContaining('EISDIR') }, expect.any(String));
  rmSync(path, { recursive: true });
  await update(total('c'));
  expect(await onDisk()).toBe('abc');
});

test('they are not written over a snapshot, which may have lowered them', async () => {
  const { update, file, onDisk } = await withTotalsPutOff();
  await update({ ...state, startsSnapshot: true });
  await file.finish();
  expect(await onDisk()).toBe('');
});

test('a stop writes them at once', async () => {
  const { file, onDisk } = await withTotalsPutOff();
  await file.finish();
  expect(await onDisk()).toBe('ab');
});

test('a revocation that could not be written is written at a stop, if the disk has recovered', async () => {
  const { path, open, log } = setUp();
  const { update, file, tenancy: live } = await open();
  await update({ version: 1n, scopes: [{ id: 'kept' }, { id: 'revoked' }] });
  renameSync(path, `${path}.aside`);
  mkdirSync(path);
  await expect(update({ version: 2n, removedScopes: ['revoked'] })).rejects.toThrow('EISDIR');
  await file.finish();
  expect(log.error).toHaveBeenCalledExactlyOnceWith({ cause: expect.stringContaining('EISDIR') }, expect.any(String));

  rmSync(path, { recursive: true });
  renameSync(`${path}.aside`, path);
  // An update that arrives during the write must not be mixed into it.
  const snapshot = live.snapshot();
  vi.spyOn(live, 'snapshot').mockImplementation(() => {
    queueMicrotask(() => live.apply([create(UpdateSchema, { version: 3n, scopes: [{ id: 'late' }] })]));
    return snapshot;
  });
  await file.finish();
  const { ids, tenancy } = await open();
  expect([ids, tenancy.version]).toEqual([['kept'], 2n]);
});

test('a stop before control was ever reached leaves no file, which would say that there are no keys', async () => {
  const { path, open } = setUp();
  await (await open()).file.finish();
  expect(existsSync(path)).toBe(false);
});

test('it does not grow for ever', async () => {
  const { path, open } = setUp();
  const { update } = await open();
  for (let i = 0; i < 30; i++)
    await update({ version: BigInt(i), scopes: [{ id: 'k', name: `${i}`.padEnd(2 ** 20) }] });
  expect(statSync(path).size).toBeLessThan(7 * 2 ** 20);
});

test('an update that a crash cut short is left out, and does not spoil the next', async () => {
  const { path, open } = setUp();
  await (await open()).update({ version: 1n, scopes: [{ id: 'a' }] });
  appendFileSync(path, '{"hasMore":true,"removedScopes":["a"]}\n{"version":"2","sco');
  await (await open()).update({ version: 3n, scopes: [{ id: 'b' }] });
  expect((await open()).ids).toEqual(['a', 'b']);
});

test('damage could hide a revocation, so a damaged file gives no keys; a newer one is refused', async () => {
  const damaged = await setUp('{"format":1}\n{"scopes":[{"id":"a"}]}\n{"removedSc\0\0\n{}\n').open();
  expect([damaged.isWhole, damaged.ids, damaged.tenancy.version]).toEqual([false, [], undefined]);
  await expect(setUp('{"format":2}\n').open()).rejects.toThrow('a newer llmgw wrote it');
});

test('format 1 opens whole', async () => {
  const { tenancy } = await setUp(readFileSync(packagePath('test/fixtures/formats/tenancy-1.jsonl'), 'utf8')).open();
  const snapshot = { models: new Map([['demo-small', { name: 'demo-small' }]]) };
  expect(tenancy.directory.find(hashApiKey('fixture'), snapshot, 0)).toMatchObject({
    ...{
      keyName: 'web',
      band: 'gold',
      routingProfile: 'batch',
      cacheSalt: expect.stringMatching(/^.{43}$/),
      allowedModels: new Set(['demo-small']),
    },
    levels: [
      { rpm: 60, tpm: 6000, concurrency: 4 },
      { name: 'prod' },
      { name: 'search' },
      { budget: { limitMicros: 1_000_500_000n, period: 'day' } },
    ],
  });
  expect(tenancy.directory.find(hashApiKey('fixture'), snapshot, Date.UTC(2090, 0))).toBe('expired');
});
