import { randomBytes } from 'node:crypto';
import { closeSync, fsync, openSync, readFileSync, writeSync } from 'node:fs';
import { unlink } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../../common/errors.js';
import { segmentHeader } from '../../common/usage-record.js';

export const segmentSuffix = '.jsonl';

/** One file of the spool, which is also one batch for control. */
export class SpoolSegment {
  /** Lines that the disk would not take. */
  unwritten = '';
  /** Those that only its file has. */
  writtenRecords = 0;
  #descriptor: number | undefined;
  readonly #path: string;

  /** Names sort by age, and no two are ever the same. */
  constructor(
    folder: string,
    readonly name = `${Date.now()}-${randomBytes(6).toString('hex')}`,
    public bytes = 0,
  ) {
    this.#path = join(folder, name + segmentSuffix);
  }

  /** What control knows it by. A copy of the folder may have a shorter file of this name, which must not be taken for it. */
  get batchName(): string {
    return `${this.name}+${this.bytes}`;
  }

  /**
   * The write is synchronous, so that a picker killed the next moment has lost nothing. It reaches only the page cache, and takes
   * microseconds. If it fails, the line is kept in memory and the error is returned.
   */
  append(line: string): unknown {
    const text = this.bytes === 0 ? segmentHeader + line : line;
    const length = Buffer.byteLength(text);
    this.bytes += length;
    try {
      if (this.unwritten === '') {
        this.#descriptor ??= openSync(this.#path, 'a', 0o600);
        if (writeSync(this.#descriptor, text) !== length) throw new Error('the disk is full');
        this.writtenRecords++;
      } else this.unwritten += line;
      return undefined;
    } catch (error) {
      this.unwritten = line;
      return error;
    }
  }

  seal(): void {
    const descriptor = this.#descriptor;
    this.#descriptor = undefined;
    if (descriptor !== undefined) fsync(descriptor, () => closeSync(descriptor));
  }

  /**
   * It is small and has nearly always just been written, so the thread pool would cost more than the read. If its file has been
   * removed, `onLoss` is told once how many records went with it.
   */
  read(onLoss?: (records: number) => void): string {
    let written = '';
    try {
      written = readFileSync(this.#path, 'utf8');
    } catch (error) {
      if (codeOf(error) === 'ENOENT' && this.writtenRecords > 0) {
        onLoss?.(this.writtenRecords);
        this.writtenRecords = 0;
      }
      if (this.unwritten === '') throw error;
    }
    // A write that failed may have left a part of its line.
    return this.unwritten === ''
      ? written
      : (written.slice(0, written.lastIndexOf('\n') + 1) || segmentHeader) + this.unwritten;
  }

  /** It rejects if the disk never took a line. */
  remove(): Promise<void> {
    return unlink(this.#path);
  }
}
