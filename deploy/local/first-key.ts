import { join } from 'node:path';
import { z } from 'zod';
import type { AdminAccess } from '../../common/admin-access.js';
import { UserError } from '../../common/errors.js';
import { StateFile } from '../../common/state-file.js';
import { callAdmin } from './local-call.js';

const created = z.object({ key: z.string() });

/** The key that `llmgw up` makes at its first start in a data folder. It is an ordinary key, in a project with no limits. */
export class FirstKey {
  readonly #shown: StateFile<object>;

  constructor(dataDir: string) {
    this.#shown = new StateFile(join(dataDir, 'first-key-shown.json'), 1, z.object({}));
  }

  async wasShown(): Promise<boolean> {
    return (await this.#shown.read()) !== undefined;
  }

  markShown(): Promise<void> {
    return this.#shown.write({});
  }

  /** When this returns, the picker accepts it. */
  async create(admin: AdminAccess): Promise<string> {
    const { status, text } = await callAdmin(admin, '/keys', {
      json: { name: 'first key', project: 'local/default/default' },
    });
    if (status !== 200) throw new UserError(`control could not make the first key: ${text}`);
    return created.parse(JSON.parse(text)).key;
  }
}
