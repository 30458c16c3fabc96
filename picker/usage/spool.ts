import { mkdir, readdir, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { messageOf, UserError } from '../../common/errors.js';
import type { Logger } from '../../common/logging.js';
import { readSegment, type UsageRecord } from '../../common/usage-record.js';
import { Totals } from './ledger.js';
import { segmentSuffix, SpoolSegment } from './spool-segment.js';

interface SpoolOptions {
  readonly folder: string;
  readonly maxBytes: number;
  /** Kept equal to what the spooled records cost. */
  readonly totals: Totals;
  readonly log: Logger;
}

const segmentBytes = 2 ** 20;
const maxUnwrittenBytes = 64 * 2 ** 20;

/** Usage records on their way to control. A segment leaves only once control says that it is stored. */
export class Spool {
  bytes = 0;
  droppedRecords = 0;
  /** Oldest first, each with its part of the totals. */
  readonly #segments = new Map<SpoolSegment, Totals>();
  #open: SpoolSegment | undefined;
  #unwrittenBytes = 0;
  #complainedAtMs = -Infinity;

  private constructor(private readonly options: SpoolOptions) {}

  get maxBytes(): number {
    return this.options.maxBytes;
  }

  static async open(options: SpoolOptions): Promise<Spool> {
    const { folder } = options;
    const spool = new Spool(options);
    await mkdir(folder, { recursive: true, mode: 0o700 });
    for (const file of (await readdir(folder)).filter((name) => name.endsWith(segmentSuffix)).sort()) {
      const segment = new SpoolSegment(folder, basename(file, segmentSuffix), (await stat(join(folder, file))).size);
      const content = readSegment(segment.read());
      if (content.kind === 'newer') {
        throw new UserError(`${join(folder, file)}: a newer llmgw wrote it (format ${content.format}); upgrade`);
      }
      segment.writtenRecords = content.records.length;
      const own = new Totals();
      for (const record of content.records) for (const totals of [own, options.totals]) totals.count(record);
      spool.#segments.set(segment, own);
      spool.bytes += segment.bytes;
    }
    return spool;
  }

  get isEmpty(): boolean {
    return this.#segments.size === 0;
  }

  /** Whether segments wait that are no longer written to. */
  get hasBacklog(): boolean {
    return this.#segments.size > (this.#open ? 1 : 0);
  }

  /** Never throws and never waits: accounting must not stop inference. */
  append(record: UsageRecord): void {
    const { folder, maxBytes, totals } = this.options;
    // Even a record that is lost counts against its budgets, for as long as this picker runs.
    totals.count(record);
    if (this.bytes >= maxBytes || this.#unwrittenBytes >= maxUnwrittenBytes) {
      this.droppedRecords++;
      this.#complain(
        'the usage spool is full, and records are being lost; bring control back, or raise picker.spool_size',
      );
      return;
    }
    const segment = (this.#open ??= new SpoolSegment(folder));
    const own = this.#segments.get(segment) ?? new Totals();
    this.#segments.set(segment, own);
    own.count(record);

    const [bytesBefore, unwrittenBefore] = [segment.bytes, segment.unwritten.length];
    const error = segment.append(`${JSON.stringify(record)}\n`);
    this.bytes += segment.bytes - bytesBefore;
    this.#unwrittenBytes += segment.unwritten.length - unwrittenBefore;
    if (error) this.#complain('cannot write the usage spool; records are held in memory', error);
    if (segment.bytes >= segmentBytes) this.seal();
  }

  seal(): void {
    this.#open?.seal();
    this.#open = undefined;
  }

  /** It takes no more records from now on. */
  oldest(): SpoolSegment | undefined {
    const [segment] = this.#segments.keys();
    if (segment === this.#open) this.seal();
    return segment;
  }

  /** It throws if nothing of the segment can be read. */
  read(segment: SpoolSegment): string {
    return segment.read((records) => {
      this.droppedRecords += records;
      this.#complain('a file of the usage spool has been removed, and its records are lost');
    });
  }

  /** Stops counting a segment that control has stored, and returns it. Its file is the caller's to remove. */
  take(batchName: string): SpoolSegment | undefined {
    const found = [...this.#segments].find(([segment]) => segment.batchName === batchName);
    if (!found) return undefined;
    const [segment, own] = found;
    const { totals } = this.options;
    for (const { scopeId, period, micros } of own) totals.set(scopeId, period, totals.get(scopeId, period) - micros);
    this.#segments.delete(segment);
    this.bytes -= segment.bytes;
    this.#unwrittenBytes -= segment.unwritten.length;
    return segment;
  }

  #complain(message: string, error?: unknown): void {
    if (performance.now() - this.#complainedAtMs < 60_000) return;
    this.#complainedAtMs = performance.now();
    this.options.log.error({ cause: error && messageOf(error) }, message);
  }
}
