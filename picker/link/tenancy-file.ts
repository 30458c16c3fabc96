import { closeSync, fsync, openSync, writeFileSync } from 'node:fs';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { fromJsonString, toJsonString } from '@bufbuild/protobuf';
import { z } from 'zod';
import type { CancelTimer, Clock } from '../../common/clock.js';
import { codeOf, messageOf, UserError } from '../../common/errors.js';
import { parseJson } from '../../common/json.js';
import type { Logger } from '../../common/logging.js';
import { Serial } from '../../common/serial.js';
import { type Update, UpdateSchema } from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import type { TenancyCopy } from './tenancy-copy.js';

const format = 1;
const minBytesToCompact = 4 * 2 ** 20;

/** A busy picker's own batch brings a write within this time. */
const maxPutOffMs = 1000;

/**
 * The picker's copy of the tenancy: a header line, a snapshot, and the updates since, one part on each line. A change costs an
 * append, however many keys there are. The file is written anew when the updates have outgrown the snapshot.
 */
export class TenancyFile {
  /** How much more may be appended. None after a start or a failure, when the file may end in half a line. */
  #roomBytes = 0;
  /** What must be on the disk before the picker acts on it. */
  #state = '';
  #unwritten = '';
  #hasFailed = false;
  #cancelFlush: CancelTimer | undefined;
  readonly #writes = new Serial();

  constructor(
    readonly path: string,
    private readonly tenancy: TenancyCopy,
    private readonly clock: Pick<Clock, 'after'>,
    private readonly log: Pick<Logger, 'warn' | 'error'>,
  ) {}

  /** Says whether the file was whole. Damage could hide a revocation, so a damaged file is not used at all. */
  async load(): Promise<boolean> {
    const text = await readFile(this.path, 'utf8').catch((error: unknown) => {
      if (codeOf(error) !== 'ENOENT') throw error;
    });
    if (text === undefined) return true;
    // What follows the last line break, or the last whole update, was never acknowledged.
    const [header = '', ...lines] = text.split('\n').slice(0, -1);
    const found = z.object({ format: z.int() }).safeParse(parseJson(header)).data?.format;
    if (found === undefined) return false;
    if (found > format) throw new UserError(`${this.path}: a newer llmgw wrote it (format ${found}); upgrade`);

    let parts: Update[];
    try {
      parts = lines.map((line) => fromJsonString(UpdateSchema, line, { ignoreUnknownFields: true }));
    } catch {
      return false;
    }
    this.tenancy.apply(parts.slice(0, parts.findLastIndex(({ hasMore }) => !hasMore) + 1));
    return true;
  }

  /** Call after the parts have been applied, and before any others are. */
  save(parts: readonly Update[]): Promise<void> {
    return this.#writes.run(async () => {
      const { version, storedBatch, pickers } = this.tenancy;
      const [before, state] = [this.#state, `${version} ${storedBatch} ${pickers}`];
      this.#state = state;
      if (this.#roomBytes <= 0 || parts[0]?.startsSnapshot) return this.#writeAnew(this.tenancy.snapshot());

      this.#unwritten += parts.map(lineOf).join('');
      if (state !== before) return this.#append();
      // Only another picker's batch has brought this. Every picker hears of every batch, so these share their writes.
      this.#cancelFlush ??= this.clock.after(maxPutOffMs, () => void this.#flush());
    });
  }

  /** Call at a stop, when no later `save` will make up for a write that was put off or has failed. */
  async finish(): Promise<void> {
    await this.#flush();
    await this.#writes
      // A copy, since a last update may be applied during the write.
      .run(() => (this.#hasFailed ? this.#writeAnew([...this.tenancy.snapshot()]) : undefined))
      .catch((error: unknown) =>
        this.log.error(
          { cause: messageOf(error) },
          'cannot keep the tenancy on disk; a start while control is down may honour revoked keys',
        ),
      );
  }

  /** Writes the totals that `save` has put off. If it fails, the next `save` writes the file anew. */
  #flush(): Promise<void> {
    return this.#writes
      .run(() => (this.#unwritten === '' ? undefined : this.#append()))
      .catch((error: unknown) =>
        this.log.warn({ cause: messageOf(error) }, "cannot keep other pickers' latest spend on disk"),
      );
  }

  #append(): Promise<void> {
    const [text, roomBytes] = [this.#unwritten, this.#roomBytes];
    return this.#write(() => append(this.path, text).then(() => roomBytes - text.length));
  }

  /** `write` returns the room that is left. */
  async #write(write: () => Promise<number>): Promise<void> {
    this.#cancelFlush?.();
    [this.#roomBytes, this.#unwritten, this.#cancelFlush, this.#hasFailed] = [0, '', undefined, true];
    this.#roomBytes = await write();
    this.#hasFailed = false;
  }

  #writeAnew(snapshot: Iterable<Update>): Promise<void> {
    return this.#write(async () => Math.max(await replace(this.path, snapshot), minBytesToCompact));
  }
}

/** Returns the size of the snapshot. */
async function replace(path: string, snapshot: Iterable<Update>): Promise<number> {
  let bytes = 0;
  const lines = function* (): Generator<string> {
    yield `${JSON.stringify({ format })}\n`;
    for (const update of snapshot) {
      const line = lineOf(update);
      bytes += line.length;
      yield line;
    }
  };
  await writeFile(`${path}.tmp`, lines(), { mode: 0o600, flush: true });
  await rename(`${path}.tmp`, path);
  return bytes;
}

/** It follows every batch of usage. Only the step that waits for the disk is worth a trip to the thread pool. */
async function append(path: string, text: string): Promise<void> {
  const descriptor = openSync(path, 'a');
  try {
    writeFileSync(descriptor, text);
    await promisify(fsync)(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

function lineOf(update: Update): string {
  return `${toJsonString(UpdateSchema, update)}\n`;
}
