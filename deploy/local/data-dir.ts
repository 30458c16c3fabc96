import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { generateApiKey, hashApiKey } from '../../common/api-key.js';
import { codeOf, messageOf, UserError } from '../../common/errors.js';
import { type LocalKeys, localKeysFile } from '../../common/local-keys.js';

const lockName = 'up.pid';

/** The folder that holds all of one `llmgw up`'s state. */
export class DataDir {
  #hasUnshownKey = false;

  private constructor(
    readonly path: string,
    private readonly keysAtStart: LocalKeys,
  ) {}

  static async claim(path: string): Promise<DataDir> {
    await mkdir(path, { recursive: true, mode: 0o700 }).catch((cause: unknown) => {
      throw new UserError(`cannot make the data folder: ${messageOf(cause)}; change --data-dir`, { cause });
    });
    const keys = (await localKeysFile(path).read()) ?? { keys: [] };
    await lock(path);
    return new DataDir(path, keys);
  }

  get hasKey(): boolean {
    return this.keysAtStart.keys.length > 0;
  }

  /** Makes a key and stores its hash. Unless `keyWasShown` follows, `release` withdraws it, so a failed start loses nothing. */
  async offerKey(): Promise<string> {
    const key = generateApiKey();
    const { keys } = this.keysAtStart;
    const sha256 = hashApiKey(key);
    await localKeysFile(this.path).write({ keys: [...keys, { name: `local-${sha256.slice(0, 6)}`, sha256 }] });
    this.#hasUnshownKey = true;
    return key;
  }

  keyWasShown(): void {
    this.#hasUnshownKey = false;
  }

  async release(): Promise<void> {
    if (this.#hasUnshownKey) await localKeysFile(this.path).write(this.keysAtStart);
    await rm(join(this.path, lockName), { force: true });
  }
}

async function lock(folder: string): Promise<void> {
  const file = join(folder, lockName);
  const holder = Number(await readFile(file, 'utf8').catch(() => ''));
  if (holder > 0 && holder !== process.pid && isRunning(holder)) {
    throw new UserError(
      `${folder} is in use by process ${holder}; stop it or change --data-dir. If it is not llmgw, remove ${file}`,
    );
  }
  await writeFile(file, `${process.pid}\n`).catch((cause: unknown) => {
    throw new UserError(`cannot write in the data folder: ${messageOf(cause)}; change --data-dir`, { cause });
  });
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}
