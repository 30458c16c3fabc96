import { randomBytes, randomUUID } from 'node:crypto';
import { readFile, stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { lockFolder } from '../../common/folder-lock.js';
import { StateFile } from '../../common/state-file.js';

const schema = z.object({ id: z.string(), epoch: z.int() });

/** Who this control is, by its data folder. */
export class Candidate {
  private constructor(
    private readonly file: StateFile<z.output<typeof schema>>,
    readonly id: string,
    /** The highest that it has seen, in any database. A new one's clock may be behind. */
    public highestEpoch: number,
    /**
     * Names the kernel's lock on the folder. Whoever has that lock knows that its last holder is dead, and need not wait for
     * that one's lease. A copy of the folder, here or on another host, has another.
     */
    readonly folderLock: string,
  ) {}

  /** Keeps the folder for this process. */
  static async open(dataDir: string): Promise<Candidate> {
    lockFolder(dataDir, 'control');
    const { dev, ino } = await stat(join(dataDir, 'control.lock'), { bigint: true });
    const bootId = await readFile('/proc/sys/kernel/random/boot_id', 'utf8').catch(() => randomUUID());
    const file = new StateFile(join(dataDir, 'control.json'), 1, schema);
    const stored = await file.read();
    const { id, epoch } = stored ?? { id: `${hostname()}-${randomBytes(3).toString('hex')}`, epoch: 0 };
    if (!stored) await file.write({ id, epoch });
    return new Candidate(file, id, epoch, `${bootId.trim()}:${dev}:${ino}`);
  }

  async note(epoch: number): Promise<void> {
    if (epoch <= this.highestEpoch) return;
    this.highestEpoch = epoch;
    await this.file.write({ id: this.id, epoch });
  }
}
