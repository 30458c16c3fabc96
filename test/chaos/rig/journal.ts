import { readFileSync, writeFileSync } from 'node:fs';

export interface Entry {
  readonly event: 'started' | 'received' | 'answered';
  readonly replica: string;
  readonly atMs: number;
  readonly requestId: string;
  /** The client's own name for the request. */
  readonly tag: string;
}

/** What the engines themselves saw. It owes nothing to the pickers or to control, and so can judge them. */
export class Journal {
  constructor(readonly file: string) {
    writeFileSync(file, '');
  }

  /** For a profile's `env`. */
  get env(): Record<string, string> {
    const witness = new URL('./engine-witness.js', import.meta.url);
    return { NODE_OPTIONS: `--import=${witness}`, LLMGW_CHAOS_JOURNAL: this.file };
  }

  read(event: Entry['event']): Entry[] {
    const lines = readFileSync(this.file, 'utf8').split('\n').slice(0, -1);
    return lines.map((line): Entry => JSON.parse(line)).filter((entry) => entry.event === event);
  }
}
