// Turns Envoy's access-log entry into an outcome. Nothing beyond this file knows Envoy's words for how a request ends.
import { formatAddress } from '../../common/address.js';
import { meterNamespace, pickerNamespace, pickerReplyDetails } from '../../common/envoy-contract.js';
import type { AccessLogCommon, HTTPAccessLogEntry } from '../../proto/gen/envoy/data/accesslog/v3/accesslog_pb.js';
import { type MeterReading, readMeter } from './meter-reading.js';
import type { Ending } from './ending.js';
import type { Outcome, Usage } from './outcome.js';
import { type Bill, decodeNote } from './request-note.js';

interface Reply {
  readonly status: number;
  readonly details: string;
  readonly bodyBytes: number;
  readonly meter: MeterReading;
}

/** Returns undefined for health checks and model lists, which are not worth a record. */
export function outcomeOf({ commonProperties: common, request, response }: HTTPAccessLogEntry): Outcome | undefined {
  const details = response?.responseCodeDetails ?? '';
  if (details === `${pickerReplyDetails}ok` || details.startsWith('cors')) return undefined;

  const metadata = common?.metadata?.filterMetadata ?? {};
  const { key, keyId, model, band, queueMs, dispatch } = decodeNote(metadata[pickerNamespace]?.note);
  const address = upstreamAddress(common);
  const replica = dispatch?.replicas.find((listed) => listed.address === address);
  const reply: Reply = {
    status: response?.responseCode || 499,
    details,
    bodyBytes: Number(response?.responseBodyBytes ?? 0),
    meter: readMeter(metadata[meterNamespace]),
  };
  const ending = replica ? endingAtEngine(reply) : clientLeft(reply) ? 'cancelled' : 'refused';
  const { firstTokenEpochMs } = reply.meter;

  return {
    requestId: request?.requestId ?? '',
    key,
    keyId,
    model,
    band,
    replica,
    attempts: common?.upstreamRequestAttemptCount ?? 0,
    status: reply.status,
    ending,
    details,
    durationMs: milliseconds(common?.duration),
    queueMs,
    charge: dispatch?.charge,
    bill: dispatch?.bill,
    ttftMs: firstTokenEpochMs && Math.max(0, firstTokenEpochMs - milliseconds(common?.startTime)),
    usage: dispatch && replica && usageOf(reply, ending, dispatch.bill),
  };
}

function clientLeft({ details }: Reply): boolean {
  return /^(downstream_|http2\.remote_reset)/.test(details);
}

function endingAtEngine(reply: Reply): Ending {
  const { status, details, meter } = reply;
  if (meter.errorStatus !== undefined) return endingOfError(meter.errorStatus);
  if (meter.brokenAfter !== undefined) return 'engine_broke';
  // Many clients hang up on reading [DONE], before the reply's last byte.
  if (meter.done) return 'completed';
  if (details === 'via_upstream') return status === 200 ? 'completed' : endingOfError(status);
  if (details.startsWith('upstream_reset')) return 'engine_broke';
  if (details === 'upstream_per_try_idle_timeout' && !meter.progress) return 'engine_silent';
  if (details.includes('timeout')) return 'timed_out';
  return clientLeft(reply) ? 'cancelled' : 'refused';
}

function endingOfError(status: number): Ending {
  if (status === 429 || status === 503) return 'engine_busy';
  // 501 is how llama.cpp says that it was not started for this kind of request.
  return (status >= 400 && status < 500) || status === 501 ? 'rejected' : 'engine_error';
}

/** A request is charged for what an engine did for it: the engine's own count if that came, or else an estimate. */
function usageOf(reply: Reply, ending: Ending, { api, promptTokens }: Bill): Usage | undefined {
  const { meter, bodyBytes } = reply;
  if (meter.usage) return meter.usage;
  const engineWorked = meter.progress ?? ['completed', 'cancelled', 'timed_out'].includes(ending);
  if (!engineWorked) return undefined;

  let completionTokens = 0;
  if (meter.progress) {
    // An event is about one token, but a chat opens with one that holds only the role.
    const events = meter.brokenAfter ?? Math.round((meter.progress.events * bodyBytes) / meter.progress.bytes);
    completionTokens = Math.max(0, events - (api === 'chat' ? 1 : 0));
  } else if (reply.status === 200 && api !== 'embeddings') {
    completionTokens = Math.ceil(bodyBytes / 4);
  }
  return { promptTokens, completionTokens, cachedTokens: 0, estimated: true };
}

function upstreamAddress(common: AccessLogCommon | undefined): string | undefined {
  const address = common?.upstreamRemoteAddress?.address;
  if (address?.case !== 'socketAddress') return undefined;
  return formatAddress({ host: address.value.address, port: Number(address.value.portSpecifier.value) });
}

function milliseconds(time: { readonly seconds: bigint; readonly nanos: number } | undefined): number {
  return time ? Number(time.seconds) * 1000 + time.nanos / 1e6 : 0;
}
