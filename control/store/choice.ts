import { join } from 'node:path';
import { z } from 'zod';
import { UserError } from '../../common/errors.js';
import type { Logger } from '../../common/logging.js';
import { StateFile } from '../../common/state-file.js';
import { Store } from './store.js';

interface Choice {
  readonly dataDir: string;
  readonly controlId: string;
  readonly url: string | undefined;
  readonly folder: string | undefined;
}

/** A forgotten or mistaken URL must fail the start. Else control would lead another store, and be missing from its own. */
export async function openChosenStore({ dataDir, controlId, url, folder }: Choice, log: Logger): Promise<Store> {
  const file = new StateFile(
    join(dataDir, 'last-store.json'),
    1,
    z.object({ name: z.string(), embedded: z.boolean() }),
  );
  const last = await file.read();
  const embedded = url === undefined;
  if (embedded && last?.embedded === false) {
    throw new UserError(
      `the last start used ${last.name}; give --database again, or remove ${file.path} to use the embedded store`,
    );
  }
  const vet = async ({ name, tables }: Store): Promise<void> => {
    // The same database under a new name, such as a promoted replica's, has this control's entry.
    if (!last || last.embedded || last.name === name || (await tables.rootTokens.hasEntryOf(controlId))) return;
    throw new UserError(
      `the last start used ${last.name}, and ${name} does not know this control; check the URL, and if it is right, remove ${file.path} (for a restore, see docs/operations.md)`,
    );
  };
  const store = await Store.open(embedded ? { folder: folder ?? join(dataDir, 'store') } : { url }, vet);
  if (last && last.name !== store.name) {
    log.warn(
      { last: last.name, store: store.name },
      'this is another store than last time; if it lacks the keys, restore a backup',
    );
  }
  await file.write({ name: store.name, embedded });
  return store;
}
