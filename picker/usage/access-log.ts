import { create } from '@bufbuild/protobuf';
import { Metadata, type sendUnaryData, type ServerReadableStream } from '@grpc/grpc-js';
import type { Logger } from '../../common/logging.js';
import { until } from '../../common/until.js';
import {
  type StreamAccessLogsMessage,
  type StreamAccessLogsResponse,
  StreamAccessLogsResponseSchema,
} from '../../proto/gen/envoy/service/accesslog/v3/als_pb.js';
import { outcomeOf } from './log-entry.js';
import type { Settlement } from './settlement.js';

/** A worker that has had nothing to report for this long is unlikely to have in the next millisecond. */
const quietMs = 500;

/** Each of Envoy's workers sends its whole log to one picker, whichever handled the requests. */
export class AccessLog {
  /** The way to end each stream. */
  readonly #streams = new Set<() => void>();
  #isHangingUp = false;

  constructor(
    private readonly settlement: Settlement,
    private readonly log: Logger,
  ) {}

  serve(
    stream: ServerReadableStream<StreamAccessLogsMessage, unknown>,
    reply: sendUnaryData<StreamAccessLogsResponse>,
  ): void {
    const end = (): void => {
      if (this.#streams.delete(end)) reply(null, create(StreamAccessLogsResponseSchema));
    };
    this.#streams.add(end);
    stream.on('cancelled', () => this.#streams.delete(end));
    // Until Envoy has headers, it keeps the stream's entries for a retry, and would send them to another picker if this one died.
    stream.once('data', () => stream.sendMetadata(new Metadata()));
    stream.on('data', (message: StreamAccessLogsMessage) => {
      this.#read(message);
      if (this.#isHangingUp) end();
    });
  }

  /**
   * Sends the workers to other pickers. Entries are not acknowledged, and any that are on their way at the end are lost. So a
   * stream ends just after a batch, when the next is furthest off.
   */
  async hangUp(): Promise<void> {
    this.#isHangingUp = true;
    await until(() => this.#streams.size === 0, quietMs);
    for (const end of this.#streams) end();
  }

  #read({ logEntries }: StreamAccessLogsMessage): void {
    if (logEntries.case !== 'httpLogs') return;
    for (const entry of logEntries.value.logEntry) {
      try {
        const outcome = outcomeOf(entry);
        if (outcome) this.settlement.settle(outcome);
      } catch (error) {
        this.log.error({ request_id: entry.request?.requestId, err: error }, 'cannot settle a request');
      }
    }
  }
}
