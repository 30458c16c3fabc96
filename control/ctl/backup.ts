import { createReadStream, createWriteStream } from 'node:fs';
import { open, rename, rm, stat } from 'node:fs/promises';
import { PassThrough } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import type { Command } from 'commander';
import { messageOf, UserError } from '../../common/errors.js';
import type { Context, Reply } from './context.js';

export function addBackupCommands(program: Command, context: Context): void {
  program
    .command('backup')
    .description('Save the whole store, as of one moment, while the gateway runs.')
    .argument('<file>', 'written with gzip, and readable only by you; one that exists is replaced')
    .action(async (file: string) => {
      if ((await stat(file).catch(() => undefined))?.isFile() === false)
        throw new UserError(`${file} is not a regular file; name a file to write`);
      const lines = await (await context.client()).open('GET', '/backup');
      // An earlier backup of the same name is replaced only by a whole one.
      const draft = `${file}.${process.pid}.tmp`;
      try {
        await pipeline(lines, createGzip(), createWriteStream(draft, { mode: 0o600, flush: true }));
        await rename(draft, file);
      } catch (cause) {
        await rm(draft, { force: true });
        throw new UserError(`the backup to ${file} failed: ${messageOf(cause).replace(/, \w+ '.*/, '')}`, { cause });
      }
      const { size: bytes } = await stat(file);
      context.print({ file, bytes }, () => `Saved ${bytes} bytes in ${file}.`);
    });

  program
    .command('restore')
    .description("Load a backup into control's store, embedded or PostgreSQL, all at once or not at all.")
    .argument('<file>', 'from `backup`')
    .option('--replace', 'go ahead although the store is not empty; all that it holds is lost')
    .action(async (file: string, { replace }: { replace?: boolean }) => {
      const unreadable = (cause: unknown): UserError =>
        new UserError(`${file}: cannot be read: ${messageOf(cause)}; nothing was changed`, { cause });
      const decoder = await isGzip(file).then(
        (isPacked) => (isPacked ? createGunzip() : new PassThrough()),
        (cause: unknown) => Promise.reject(unreadable(cause)),
      );
      const client = await context.client();
      const upload = new PassThrough();
      pipeline(createReadStream(file), decoder, upload, { end: false }).then(
        () => upload.end(),
        (cause: unknown) => upload.destroy(unreadable(cause)),
      );
      const restored = await client.call<Reply<'restored'>>('POST', '/restore', { upload, query: { replace } });
      context.print(restored, () => `Restored ${restored.rows} rows.`);
    });

  program
    .command('inherit')
    .description("Take on another store's pickers and agents when there is no backup of it. Its keys stop working.")
    .argument('<store>', 'its id, from `foreign_stores` in `status`')
    .action((store_id: string) =>
      context.run(['POST', '/inherit', { json: { store_id } }], () => `Those of ${store_id} may follow now.`),
    );
}

async function isGzip(file: string): Promise<boolean> {
  const handle = await open(file);
  const { buffer } = await handle.read(Buffer.alloc(2)).finally(() => handle.close());
  return buffer.toString('hex') === '1f8b';
}
