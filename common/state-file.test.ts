import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { localKeysFile } from './local-keys.js';

function keysFile(text?: string) {
  const folder = mkdtempSync(join(tmpdir(), 'llmgw-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = localKeysFile(folder);
  if (text !== undefined) writeFileSync(file.path, text);
  return file;
}

test('format 1 of the local keys opens', async () => {
  const file = keysFile('{"format":1,"keys":[{"name":"local-ab","sha256":"ab"}]}');
  expect(await file.read()).toEqual({ keys: [{ name: 'local-ab', sha256: 'ab' }] });
});

test('a file is absent until it is written, and then private', async () => {
  const file = keysFile();
  expect(await file.read()).toBeUndefined();
  await file.write({ keys: [] });
  expect(await file.read()).toEqual({ keys: [] });
  expect(statSync(file.path).mode & 0o777).toBe(0o600);
});

test.each([
  ['{"format":2,"keys":[]}', /newer llmgw/],
  ['{"format":1,"ke', /damaged/],
])('%s is refused', async (text, message) => {
  await expect(keysFile(text).read()).rejects.toThrow(message);
});
