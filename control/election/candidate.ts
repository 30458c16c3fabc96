import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { lockFolder, nameOfLock } from '../../common/folder-lock.js';
import { StateFile } from '../../common/state-file.js';

const schema = z.object({ id: z.string(), epoch: z.int() });

/** Who this control is, by its data folder. */
export class Candidate {
  private constructor(
    private readonly file: StateFile<z.output<typeof schema>>,
    readonly id: string,
    /** The highest that it has seen, in any database. A new one's clock may be behind. */
    public highestEpoch: number,
    /** Whoever has the lock of this name knows that its last holder is dead, and need not wait for that one's lease. */
    readonly folderLock: string,
  ) {}

  /** Keeps the folder for this process. */
  static async open(dataDir: string): Promise<Candidate> {
    lockFolder(dataDir, 'control');
    const file = new StateFile(join(dataDir, 'control.json'), 1, schema);
    const stored = await file.read();
    const { id, epoch } = stored ?? { id: `${hostname()}-${randomBytes(3).toString('hex')}`, epoch: 0 };
    if (!stored) await file.write({ id, epoch });
    return new Candidate(file, id, epoch, await nameOfLock(dataDir, 'control'));
  }

  async note(epoch: number): Promise<void> {
    if (epoch <= this.highestEpoch) return;
    this.highestEpoch = epoch;
    await this.file.write({ id: this.id, epoch });
  }
}
