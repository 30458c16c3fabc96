import { randomBytes, randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { messageOf } from '../../common/errors.js';
import type { Logger } from '../../common/logging.js';
import { StateFile } from '../../common/state-file.js';

/** Who this picker is to control. It goes with the spool, since control remembers under it which batch it stored last. */
export class Identity {
  /** Tells this process from any other with the same id. */
  readonly run = randomUUID();

  private constructor(
    public id: string,
    private readonly file: StateFile<{ id: string }>,
    private readonly log: Logger,
  ) {}

  static async open(dataDir: string, log: Logger): Promise<Identity> {
    const file = new StateFile(join(dataDir, 'identity.json'), 1, z.object({ id: z.string() }));
    const stored = await file.read();
    const id = stored?.id ?? newId();
    if (!stored) await file.write({ id });
    return new Identity(id, file, log);
  }

  /** Two pickers with one id would keep displacing each other, and a change would wait for only one of them. */
  async giveUp(): Promise<void> {
    const was = this.id;
    this.id = newId();
    this.log.warn({ was, id: this.id }, 'another picker runs on a copy of this data folder, so this one has a new id');
    await this.file.write({ id: this.id }).catch((error: unknown) => {
      this.log.error({ cause: messageOf(error) }, 'cannot keep the new id on disk');
    });
  }
}

function newId(): string {
  return `${hostname()}-${randomBytes(3).toString('hex')}`;
}
