import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { adminAccessFile } from './admin-access.js';

function stateFile(text?: string) {
  const folder = mkdtempSync(join(tmpdir(), 'llmgw-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = adminAccessFile(folder);
  if (text !== undefined) writeFileSync(file.path, text);
  return file;
}

test('format 1 of admin.json opens', async () => {
  const file = stateFile('{"format":1,"url":"u","token":"t"}');
  expect(await file.read()).toEqual({ url: 'u', token: 't' });
});

test('a file is absent until it is written, and then private', async () => {
  const file = stateFile();
  expect(await file.read()).toBeUndefined();
  await file.write({ url: 'u', token: 't' });
  expect(await file.read()).toEqual({ url: 'u', token: 't' });
  expect(statSync(file.path).mode & 0o777).toBe(0o600);
});

test.each([
  ['{"format":2}', /newer llmgw/],
  ['{"format":1,"ke', /damaged/],
])('%s is refused', async (text, message) => {
  await expect(stateFile(text).read()).rejects.toThrow(message);
});
