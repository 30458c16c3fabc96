import { readFile, rename, writeFile } from 'node:fs/promises';
import { z } from 'zod';
import { codeOf, messageOf, UserError } from './errors.js';

/** A small JSON file that is private to its user, replaced atomically, and marked with its format's version. */
export class StateFile<State extends object> {
  constructor(
    readonly path: string,
    private readonly format: number,
    private readonly schema: z.ZodType<State>,
  ) {}

  async read(): Promise<State | undefined> {
    try {
      const stored: unknown = JSON.parse(await readFile(this.path, 'utf8'));
      const { format } = z.object({ format: z.int() }).parse(stored);
      if (format > this.format) throw new Error(`a newer llmgw wrote it (format ${format}); upgrade`);
      return this.schema.parse(stored);
    } catch (cause) {
      if (codeOf(cause) === 'ENOENT') return undefined;
      const isDamaged = cause instanceof SyntaxError || cause instanceof z.ZodError;
      const reason = isDamaged ? 'it is damaged; restore or remove it' : messageOf(cause);
      throw new UserError(`${this.path}: cannot be read: ${reason}`, { cause });
    }
  }

  write(state: State): Promise<void> {
    return replaceFile(this.path, `${JSON.stringify({ format: this.format, ...state })}\n`);
  }
}

/** A reader sees the old text or the new, and only this user is a reader. */
export async function replaceFile(path: string, text: string): Promise<void> {
  const draft = `${path}.${process.pid}.tmp`;
  await writeFile(draft, text, { mode: 0o600, flush: true });
  await rename(draft, path);
}
