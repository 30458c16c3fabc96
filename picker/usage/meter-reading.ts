import type { JsonObject, JsonValue } from '@bufbuild/protobuf';
import { z } from 'zod';
import { parseJson } from '../../common/json.js';
import { maxCount } from '../../common/usage-record.js';
import type { Usage } from './outcome.js';

/** What the meter saw of a reply. */
export interface MeterReading {
  readonly firstTokenEpochMs: number | undefined;
  /** The events among the first `bytes` bytes. */
  readonly progress: { readonly events: number; readonly bytes: number } | undefined;
  readonly usage: Usage | undefined;
  /** What a Messages stream says of its prompt before the first token. */
  readonly openingUsage: Usage | undefined;
  /** The number of events, if the stream held an error or stopped short. */
  readonly brokenAfter: number | undefined;
  /** If the stream held an error event, that error as JSON. */
  readonly failure: string | undefined;
  readonly done: boolean;
}

const count = z.int().min(0).max(maxCount);
const countOrNone = count.catch(0);
const details = z.object({ cached_tokens: count }).catch({ cached_tokens: 0 });

const engineUsage = z.union([
  z
    .object({ prompt_tokens: count, completion_tokens: countOrNone, prompt_tokens_details: details })
    .transform((usage) => ({
      promptTokens: usage.prompt_tokens,
      completionTokens: usage.completion_tokens,
      cachedTokens: usage.prompt_tokens_details.cached_tokens,
    })),
  // Responses counts cached tokens within the input, and Messages beside it.
  z
    .object({
      input_tokens: count,
      output_tokens: countOrNone,
      input_tokens_details: details,
      cache_read_input_tokens: countOrNone,
      cache_creation_input_tokens: countOrNone,
    })
    .transform((usage) => ({
      promptTokens: Math.min(
        maxCount,
        usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
      ),
      completionTokens: usage.output_tokens,
      cachedTokens: usage.input_tokens_details.cached_tokens || usage.cache_read_input_tokens,
    })),
]);

export function readMeter({
  first_token_us,
  progress,
  usage,
  opening_usage,
  broken_after,
  failure,
  done,
}: JsonObject = {}): MeterReading {
  const [events, bytes] = typeof progress === 'string' ? progress.split(' ').map(Number) : [];
  return {
    firstTokenEpochMs: typeof first_token_us === 'string' ? Number(first_token_us) / 1000 : undefined,
    progress: events && bytes ? { events, bytes } : undefined,
    usage: usage === undefined ? undefined : readUsage(opening_usage, usage),
    openingUsage: opening_usage === undefined ? undefined : readUsage(opening_usage),
    brokenAfter: typeof broken_after === 'number' ? broken_after : undefined,
    failure: typeof failure === 'string' ? failure : undefined,
    done: done === true,
  };
}

/** A later object's counts replace an earlier one's. */
function readUsage(...texts: readonly (JsonValue | undefined)[]): Usage | undefined {
  const counts = texts.flatMap((text) => Object.entries((typeof text === 'string' && parseJson(text)) || {}));
  const usage = engineUsage.safeParse(Object.fromEntries(counts.filter(([, value]) => value !== null))).data;
  return usage && { estimated: false, ...usage };
}
