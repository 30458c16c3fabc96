// A request is charged for what an engine did for it: the engine's own count if that came and is whole, or else an estimate.
import { generates } from '../../common/apis.js';
import { maxCount } from '../../common/usage-record.js';
import { isChatLike } from '../openai/api-fields.js';
import type { Ending } from './ending.js';
import type { MeterReading } from './meter-reading.js';
import type { Usage } from './outcome.js';
import type { Bill, Billing } from './request-note.js';

export interface Delivery {
  readonly status: number;
  readonly bodyBytes: number;
  readonly meter: MeterReading;
}

/** Of a request that Envoy sent to no engine, only a prefill can have cost anything. */
export function usageOfUnsent(ending: Ending, { bill, prefillCachedTokens = 0 }: Billing): Usage | undefined {
  if (ending !== 'cancelled' || !bill.isPrefilled) return undefined;
  return { promptTokens: bill.promptTokens, completionTokens: 0, cachedTokens: prefillCachedTokens, estimated: true };
}

export function usageOf(reply: Delivery, ending: Ending, engine: string | undefined, bill: Bill): Usage | undefined {
  const [{ meter, bodyBytes }, { api, promptTokens, isStreamed }] = [reply, bill];
  if (api === 'count_tokens') return undefined;
  // SGLang counts no prompt for a request that it has thrown out of its batch.
  if (meter.usage?.promptTokens === 0 && meter.usage.completionTokens > 0)
    return {
      ...meter.usage,
      promptTokens: Math.max(promptTokens, meter.openingUsage?.promptTokens ?? 0),
      estimated: true,
    };
  const batch = (engine === 'llamacpp' ? bill.llamaCppBatch : undefined) ?? bill.batch;
  if (meter.usage && batch && batch.sequences > 1 && countsOneSequence(meter, engine, bill))
    return forAllSequences(meter.usage, batch, reply, bill);
  if (meter.usage) return meter.usage;
  const engineWorked = meter.progress ?? ['completed', 'cancelled', 'timed_out'].includes(ending);
  if (!engineWorked) return undefined;

  const isWholeText = reply.status === 200 && generates(api) && !isStreamed;
  // A chat opens with an event that holds only the role.
  const completionTokens =
    streamedTokens(reply, api === 'chat' ? 1 : 0) ?? (isWholeText ? Math.ceil(bodyBytes / 4) : 0);
  return { promptTokens, cachedTokens: 0, ...meter.openingUsage, completionTokens, estimated: true };
}

/** llama.cpp never counts more. The others give their sum at the end, and before it each event counts only its own sequence. */
function countsOneSequence(meter: MeterReading, engine: string | undefined, bill: Bill): boolean {
  const { api, isStreamed } = bill;
  if (engine === 'llamacpp') return isChatLike(api) || api === 'responses';
  return isChatLike(api) && isStreamed === true && !endedWell(meter);
}

/** An engine may send its last event after an error. */
function endedWell({ done, brokenAfter }: MeterReading): boolean {
  return done && brokenAfter === undefined;
}

function forAllSequences(
  one: Usage,
  { prompts, sequences }: NonNullable<Bill['batch']>,
  reply: Delivery,
  { api, promptTokens }: Bill,
): Usage {
  // Each sequence of a chat opens with an event that holds no token, and on llama.cpp each ends with one.
  const emptyEvents = sequences * (Number(api === 'chat') + Number(endedWell(reply.meter)));
  const completionTokens = streamedTokens(reply, emptyEvents) ?? one.completionTokens * sequences;
  return {
    ...one,
    promptTokens: Math.max(one.promptTokens, prompts > 1 ? promptTokens : 0),
    completionTokens: Math.min(maxCount, Math.max(one.completionTokens, completionTokens)),
    estimated: true,
  };
}

/** An event is about one token. */
function streamedTokens(
  { meter: { progress, brokenAfter }, bodyBytes }: Delivery,
  emptyEvents: number,
): number | undefined {
  if (!progress) return undefined;
  const events = brokenAfter ?? Math.round((progress.events * bodyBytes) / progress.bytes);
  return Math.max(0, events - emptyEvents);
}
