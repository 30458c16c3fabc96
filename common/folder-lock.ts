import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { closeSync, ftruncateSync, mkdirSync, openSync, readFileSync, writeSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, UserError } from './errors.js';

/**
 * Makes the folder and keeps it for this process, until it ends or calls the result. The kernel holds the lock, so none is left
 * behind by a crash or fooled by a reused process id.
 */
export function lockFolder(folder: string, holder: string): () => void {
  const file = join(folder, `${holder}.lock`);
  let descriptor: number;
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    descriptor = openSync(file, 'a', 0o600);
  } catch (cause) {
    throw new UserError(`cannot write in ${folder}: ${messageOf(cause)}; choose another folder`, { cause });
  }

  // Node has no flock(2). The lock belongs to the open file, which stays ours when the command has ended. It waits a
  // second, for a holder that is just being killed.
  const { status, error } = spawnSync('flock', ['-w', '1', '3'], { stdio: ['ignore', 'ignore', 'ignore', descriptor] });
  if (status !== 0) {
    closeSync(descriptor);
    if (error) throw new UserError(`cannot lock ${folder}: ${error.message}; install util-linux, which has flock`);
    throw new UserError(
      `${folder} is in use by process ${readFileSync(file, 'utf8').trim()}; stop it or choose another folder`,
    );
  }
  ftruncateSync(descriptor);
  writeSync(descriptor, `${process.pid}\n`);
  return () => closeSync(descriptor);
}

/** The same for each holder of this lock until a reboot. A copy of the folder, here or on another host, has another name. */
export async function nameOfLock(folder: string, holder: string): Promise<string> {
  const { dev, ino } = await stat(join(folder, `${holder}.lock`), { bigint: true });
  const bootId = await readFile('/proc/sys/kernel/random/boot_id', 'utf8').catch(() => randomUUID());
  return `${bootId.trim()}:${dev}:${ino}`;
}
