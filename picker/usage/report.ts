// From what was seen of a request to its outcome. Nothing beyond this file knows Envoy's words for how a request ends.
import type { UnansweredEnd } from '../coordination/messages.js';
import { statusOfStreamError } from '../openai/stream-error.js';
import { type Delivery, usageOf, usageOfUnsent } from './charged-tokens.js';
import type { Ending } from './ending.js';
import type { Outcome } from './outcome.js';
import type { Bill, RequestNote } from './request-note.js';

interface Reply extends Delivery {
  readonly details: string;
  /** Whether the engine's last byte came. */
  readonly isWhole: boolean;
}

interface Report {
  readonly requestId: string;
  readonly note: RequestNote;
  /** The last that was tried. */
  readonly address: string | undefined;
  readonly attempts: number;
  readonly startEpochMs: number;
  readonly durationMs: number;
  readonly reply: Reply;
}

export function outcomeOfReport({
  requestId,
  note,
  address,
  attempts,
  startEpochMs,
  durationMs,
  reply,
}: Report): Outcome {
  const { key, keyId, model, band, queueMs, dispatch, awaitedPicker } = note;
  const replica = dispatch?.replicas.find((listed) => listed.address === address);
  const ending = dispatch && replica ? endingAtEngine(reply, replica.engine, dispatch.bill) : endingAtGateway(reply);
  const usage =
    dispatch && (replica ? usageOf(reply, ending, replica.engine, dispatch.bill) : usageOfUnsent(ending, dispatch));
  const { firstTokenEpochMs } = reply.meter;

  return {
    requestId,
    key,
    keyId,
    model,
    band,
    replica,
    attempts,
    status: reply.status,
    ending,
    details: reply.details,
    durationMs,
    queueMs,
    charge: dispatch?.charge,
    bill: dispatch?.bill,
    ttftMs: firstTokenEpochMs && Math.max(0, firstTokenEpochMs - startEpochMs),
    usage: usage && { ...usage, cachedTokens: dispatch.prefillCachedTokens ?? usage.cachedTokens },
    awaitedPicker,
  };
}

export function outcomeOfUnanswered({ key, keyId, ...end }: UnansweredEnd): Outcome {
  return {
    ...end,
    key,
    keyId,
    model: undefined,
    band: undefined,
    replica: undefined,
    attempts: 0,
    queueMs: undefined,
    charge: undefined,
    bill: undefined,
    ttftMs: undefined,
    usage: undefined,
  };
}

/** For a client that leaves while the picker has a replica read its prompt. */
export function outcomeOfPrefill({
  note: { key, keyId, band, queueMs },
  ...prefill
}: Pick<Outcome, 'requestId' | 'replica' | 'durationMs'> & { note: RequestNote; bill: Bill }): Outcome & {
  bill: Bill;
} {
  return {
    ...prefill,
    key,
    keyId,
    model: prefill.bill.servedModel,
    band,
    attempts: 0,
    status: 499,
    ending: 'cancelled',
    details: 'left_in_prefill',
    queueMs,
    charge: undefined,
    ttftMs: undefined,
    usage: usageOfUnsent('cancelled', prefill),
  };
}

/** A client that is cut off for a bad HTTP/2 frame has left too. One that closes its stream without an error gets no details. */
function endingAtGateway({ details }: Reply): Ending {
  const clientLeft = details === '' || /^(downstream_|http2\.|codec_error)/.test(details);
  return clientLeft ? 'cancelled' : 'refused';
}

function endingAtEngine(reply: Reply, engine: string | undefined, { api, isStreamed }: Bill): Ending {
  const { status, details, isWhole, meter } = reply;
  if (meter.failure !== undefined)
    return endingOfError(statusOfStreamError(meter.failure, { engine, api, events: meter.brokenAfter ?? 0 }));
  if (meter.brokenAfter !== undefined) return 'engine_broke';
  // Many clients hang up on reading [DONE], before the reply's last byte.
  if (meter.done) return 'completed';
  if (details === 'via_upstream' && status !== 200) return endingOfError(status);
  if (details === 'via_upstream') return isWhole ? 'completed' : 'cancelled';
  // vLLM drops a stream of Responses that it has opened if it then finds fault with the request.
  const mayBeBadRequest = engine === 'vllm' && api === 'responses' && isStreamed && !meter.progress;
  if (mayBeBadRequest && details.startsWith('upstream_reset_after_response_started')) return 'rejected';
  if (details.startsWith('upstream_reset')) return 'engine_broke';
  if (details === 'upstream_per_try_idle_timeout' && !meter.progress) return 'engine_silent';
  if (details.includes('timeout')) return 'timed_out';
  return endingAtGateway(reply);
}

export function endingOfError(status: number): Ending {
  if (status === 429 || status === 503) return 'engine_busy';
  // The engine sees only the gateway's key.
  if (status === 401 || status === 403) return 'engine_error';
  // 501 is how llama.cpp says that it was not started for this kind of request.
  return (status >= 400 && status < 500) || status === 501 ? 'rejected' : 'engine_error';
}
