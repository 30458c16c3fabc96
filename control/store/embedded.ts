import { existsSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { PGlite, types } from '@electric-sql/pglite';
import { z } from 'zod';
import { UserError } from '../../common/errors.js';
import { lockFolder } from '../../common/folder-lock.js';
import { Serial } from '../../common/serial.js';
import { StateFile } from '../../common/state-file.js';
import type { Connections } from './connections.js';
import { schemaVersion } from './migrations.js';

/** PostgreSQL inside this process. It has one session, so each connection waits for the one before it to be released. */
export async function openEmbedded(folder: string): Promise<Connections> {
  // Opening the database writes to it, so its format is also noted outside, where it can be read first.
  const marker = new StateFile(join(folder, 'store.json'), schemaVersion, z.object({}));
  await marker.read();
  const unlock = lockFolder(folder, 'store');
  const data = join(folder, 'pgdata');
  if (!existsSync(data)) await initialise(data);
  await marker.write({});

  const database = await PGlite.create(data, { parsers: { [types.INT8]: (text) => text } }).catch((cause: unknown) => {
    throw new UserError(`the store in ${folder} is damaged; move it away, start again and restore a backup`, { cause });
  });
  const turns = new Serial();
  return {
    name: `the embedded store in ${folder}`,
    connect: () =>
      new Promise((lend) => {
        void turns.run(
          () =>
            new Promise<void>((release) =>
              lend({ release, query: (text, parameters) => database.query(text, [...parameters]) }),
            ),
        );
      }),
    end: () => turns.run(() => database.close()).finally(unlock),
  };
}

/** Apart, so that a first start that is cut short leaves nothing half made. */
async function initialise(data: string): Promise<void> {
  const draft = `${data}.new`;
  await rm(draft, { recursive: true, force: true });
  await (await PGlite.create(draft)).close();
  await rename(draft, data);
}
