import { appendFileSync, readdirSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { generateEngineKey } from '../../common/fleet/engine-key.js';
import { scratchFolder } from '../../test/harness/command.js';
import { EngineLog, removeOldLogs } from './engine-log.js';

function open() {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  return { folder: path, log: new EngineLog(path, 'r') };
}

test('a reader follows whole lines across rotations, and three files are kept', async () => {
  const { folder, log } = open();
  let [written, read, cursor] = ['', '', 0];
  for (let i = 0; i < 50; i++) {
    const piece = i % 2 ? `end of ${i}\n` : 'zażółć ';
    appendFileSync(log.path, piece);
    written += piece;
    await log.rotateAbove(40);
    const excerpt = await log.read({ cursor, lines: 0 });
    [read, cursor] = [read + excerpt.text, excerpt.cursor];
  }
  expect(read).toBe(written);
  expect((await log.read({ lines: 2 })).text).toBe('zażółć end of 47\nzażółć end of 49\n');
  expect(readdirSync(folder)).toEqual(['r.log', 'r.log.1', 'r.log.2']);
});

test('a last line without its end is given once the engine has ended', async () => {
  const { log } = open();
  writeFileSync(log.path, 'loading\nout of memory');
  expect([(await log.read({ lines: 1 })).text, (await log.read({ lines: 1 }, true)).text]).toEqual([
    'loading\n',
    'out of memory',
  ]);
});

test("the engine's key is not given out", async () => {
  const { log } = open();
  writeFileSync(log.path, `api_key='${generateEngineKey()}'\n`);
  expect((await log.read({ lines: 1 })).text).toBe("api_key='[key]'\n");
});

test('the logs of the last 20 replicas that ended are kept', async () => {
  const { folder } = open();
  for (let i = 0; i < 23; i++) {
    writeFileSync(join(folder, `${i}.log`), '');
    utimesSync(join(folder, `${i}.log`), i, i);
  }
  await removeOldLogs(folder, (id) => id === '0');
  expect(
    readdirSync(folder)
      .map((name) => parseInt(name))
      .sort((a, b) => a - b)
      .slice(0, 3),
  ).toEqual([0, 3, 4]);
});
