import { closeSync, fsync, openSync, writeFileSync } from 'node:fs';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { fromJsonString, toJsonString } from '@bufbuild/protobuf';
import { z } from 'zod';
import type { Clock } from '../../common/clock.js';
import { codeOf, UserError } from '../../common/errors.js';
import { parseJson } from '../../common/json.js';
import { type Update, UpdateSchema } from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import type { TenancyCopy } from './tenancy-copy.js';

const format = 1;
const minBytesToCompact = 4 * 2 ** 20;

/** A busy picker's own batches come this often. */
const maxPutOffMs = 1000;

/**
 * The picker's copy of the tenancy: a header line, a snapshot, and the updates since, one part on each line. A change costs an
 * append, however many keys there are. The file is written anew when the updates have outgrown the snapshot.
 */
export class TenancyFile {
  /** How much more may be appended. None after a start or a failure, when the file may end in half a line. */
  #roomBytes = 0;
  #written = { state: '', atMs: -Infinity };
  /** Every picker hears the totals of every other's batch. Those that follow a write closely go with the next one. */
  #putOff = '';

  constructor(
    readonly path: string,
    private readonly tenancy: TenancyCopy,
    private readonly clock: Pick<Clock, 'nowMs'>,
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
  async save(parts: readonly Update[]): Promise<void> {
    const { version, storedBatch, pickers } = this.tenancy;
    const now = { state: `${version} ${storedBatch} ${pickers}`, atMs: this.clock.nowMs() };
    const roomBytes = parts[0]?.startsSnapshot ? 0 : this.#roomBytes;
    const text = roomBytes > 0 ? this.#putOff + parts.map(lineOf).join('') : '';
    if (roomBytes > 0 && now.state === this.#written.state && now.atMs - this.#written.atMs < maxPutOffMs) {
      this.#putOff = text;
      return;
    }

    [this.#roomBytes, this.#putOff, this.#written] = [0, '', now];
    if (roomBytes > 0) await append(this.path, text);
    this.#roomBytes = roomBytes > 0 ? roomBytes - text.length : await this.#writeAnew();
  }

  /** Returns the room for appending. */
  async #writeAnew(): Promise<number> {
    let bytes = 0;
    const lines = function* (updates: Iterable<Update>): Generator<string> {
      yield `${JSON.stringify({ format })}\n`;
      for (const update of updates) {
        const line = lineOf(update);
        bytes += line.length;
        yield line;
      }
    };
    await writeFile(`${this.path}.tmp`, lines(this.tenancy.snapshot()), { mode: 0o600, flush: true });
    await rename(`${this.path}.tmp`, this.path);
    return Math.max(bytes, minBytesToCompact);
  }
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
