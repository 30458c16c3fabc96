import type { ServerReadableStream } from '@grpc/grpc-js';
import type { Logger } from '../../common/logging.js';
import type { StreamAccessLogsMessage } from '../../proto/gen/envoy/service/accesslog/v3/als_pb.js';
import { outcomeOf } from './log-entry.js';
import type { Settlement } from './settlement.js';

/** Reads one Envoy worker's access log, which has an entry for each of its requests, whichever picker handled it. */
export function readAccessLog(
  stream: ServerReadableStream<StreamAccessLogsMessage, unknown>,
  settlement: Settlement,
  log: Logger,
): void {
  stream.on('data', ({ logEntries }: StreamAccessLogsMessage) => {
    if (logEntries.case !== 'httpLogs') return;
    for (const entry of logEntries.value.logEntry) {
      try {
        const outcome = outcomeOf(entry);
        if (outcome) settlement.settle(outcome);
      } catch (error) {
        log.error({ request_id: entry.request?.requestId, err: error }, 'cannot settle a request');
      }
    }
  });
}
