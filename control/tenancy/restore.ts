import { AdminError } from '../errors.js';
import type { Store } from '../store/store.js';

interface Restored {
  readonly rows: number;
  readonly version: number;
  readonly warnings: string[];
}

const maxNamedKeys = 20;

/** Replaces the store's contents with a backup's, and says which revocations that has undone. */
export function restore(
  store: Store,
  actor: string,
  lines: AsyncIterable<string>,
  mayReplace: boolean,
): Promise<Restored> {
  return store.write(async ({ scopes, usage, backups, audit }) => {
    await scopes.lockVersion();
    await usage.lock();
    if (!mayReplace && !(await backups.isEmpty())) {
      throw new AdminError(
        'conflict',
        `${store.name} is not empty, and all that it holds would be lost; to go ahead, add --replace`,
      );
    }
    const revoked = (await scopes.list({ kinds: ['key'], withEnded: true })).flatMap(({ id, ended_at }) =>
      ended_at ? id : [],
    );
    const rows = await backups.load(lines);
    await audit.add([{ actor, action: 'store.restore', target: store.name }]);

    const revived = (await scopes.byIds(revoked)).flatMap(({ id, ended_at }) => (ended_at ? [] : id));
    const named = `${revived.slice(0, maxNamedKeys).join(', ')}${revived.length > maxNamedKeys ? ', …' : ''}`;
    const warnings =
      revived.length > 0 ? [`keys that were revoked after the backup work again (${revived.length}): ${named}`] : [];
    return { rows, version: await scopes.version(), warnings };
  });
}
