import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { parseConfig } from '../../common/config/load.js';
import { packagePath } from '../../common/package.js';
import { scratchFolder } from '../../test/harness/command.js';
import { buildSnapshot } from '../endpoints/snapshot.js';
import { PlacedFeed } from './placed-feed.js';

async function snapshotFrom(prepare) {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  prepare(join(path, 'placed.json'));
  const feed = new PlacedFeed({ dataDir: path, log: pino({ enabled: false }) });
  await feed.load();
  return buildSnapshot(
    parseConfig('', 'models: [{ name: other, profiles: [{ name: p, engine: sim }] }]').config,
    feed.placed,
  );
}

test('a copy of format 1 opens whole', async () => {
  const { models, endpoints } = await snapshotFrom((file) =>
    cpSync(packagePath('test/fixtures/formats/placed-1.json'), file),
  );
  expect([...models.keys()]).toEqual(['other', 'm', 'default']);
  expect(endpoints).toMatchObject([
    {
      id: 'm-0a1b2c',
      url: 'http://192.0.2.1:20001',
      engine: 'sglang',
      apiKey: 'example',
      priority: 50,
      maxConcurrency: 8,
      maxContextTokens: 4096,
    },
  ]);
});

test('a damaged copy costs only the placed replicas', async () => {
  const { models, endpoints } = await snapshotFrom((file) => writeFileSync(file, '{"format":1,"pla'));
  expect([[...models.keys()], endpoints]).toEqual([['other'], []]);
});
