// Turns Envoy's access-log entry into an outcome.
import { formatAddress } from '../../common/address.js';
import { meterNamespace, pickerNamespace, pickerReplyDetails } from '../../common/envoy-contract.js';
import type { AccessLogCommon, HTTPAccessLogEntry } from '../../proto/gen/envoy/data/accesslog/v3/accesslog_pb.js';
import { readMeter } from './meter-reading.js';
import type { Outcome } from './outcome.js';
import { outcomeOfReport } from './report.js';
import { decodeNote } from './request-note.js';

/** Returns undefined for health checks and model lists, which are not worth a record. */
export function outcomeOf({ commonProperties: common, request, response }: HTTPAccessLogEntry): Outcome | undefined {
  const details = response?.responseCodeDetails ?? '';
  if (details === `${pickerReplyDetails}ok` || details.startsWith('cors')) return undefined;

  const metadata = common?.metadata?.filterMetadata ?? {};
  return outcomeOfReport({
    requestId: request?.requestId ?? '',
    note: decodeNote(metadata[pickerNamespace]?.note),
    address: upstreamAddress(common),
    attempts: common?.upstreamRequestAttemptCount ?? 0,
    startEpochMs: milliseconds(common?.startTime),
    durationMs: milliseconds(common?.duration),
    reply: {
      status: response?.responseCode || 499,
      details,
      bodyBytes: Number(response?.responseBodyBytes ?? 0),
      isWhole: common?.timeToLastUpstreamRxByte !== undefined,
      meter: readMeter(metadata[meterNamespace]),
    },
  });
}

function upstreamAddress(common: AccessLogCommon | undefined): string | undefined {
  const address = common?.upstreamRemoteAddress?.address;
  if (address?.case !== 'socketAddress') return undefined;
  return formatAddress({ host: address.value.address, port: Number(address.value.portSpecifier.value) });
}

function milliseconds(time: { readonly seconds: bigint; readonly nanos: number } | undefined): number {
  return time ? Number(time.seconds) * 1000 + time.nanos / 1e6 : 0;
}
