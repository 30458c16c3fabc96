import type { JsonObject } from '@bufbuild/protobuf';
import { z } from 'zod';
import { parseJson } from '../../common/json.js';
import { maxCount } from '../../common/usage-record.js';
import type { Usage } from './outcome.js';

/** What `envoy/meter.lua` saw of a reply. */
export interface MeterReading {
  readonly firstTokenEpochMs: number | undefined;
  /** The events among the first `bytes` bytes. */
  readonly progress: { readonly events: number; readonly bytes: number } | undefined;
  readonly usage: Usage | undefined;
  /** The number of events, if the stream held an error or stopped short. */
  readonly brokenAfter: number | undefined;
  /** If the stream held an error event. */
  readonly errorStatus: number | undefined;
  readonly done: boolean;
}

const count = z.int().min(0).max(maxCount);
const engineUsage = z.object({
  prompt_tokens: count,
  completion_tokens: count.catch(0),
  prompt_tokens_details: z.object({ cached_tokens: count }).catch({ cached_tokens: 0 }),
});

export function readMeter({
  first_token_us,
  progress,
  usage,
  broken_after,
  error_status,
  done,
}: JsonObject = {}): MeterReading {
  const [events, bytes] = typeof progress === 'string' ? progress.split(' ').map(Number) : [];
  return {
    firstTokenEpochMs: typeof first_token_us === 'string' ? Number(first_token_us) / 1000 : undefined,
    progress: events && bytes ? { events, bytes } : undefined,
    usage: typeof usage === 'string' ? readUsage(usage) : undefined,
    brokenAfter: typeof broken_after === 'number' ? broken_after : undefined,
    errorStatus: typeof error_status === 'number' ? error_status : undefined,
    done: done === true,
  };
}

function readUsage(json: string): Usage | undefined {
  const usage = engineUsage.safeParse(parseJson(json)).data;
  return (
    usage && {
      promptTokens: usage.prompt_tokens,
      completionTokens: usage.completion_tokens,
      cachedTokens: usage.prompt_tokens_details.cached_tokens,
      estimated: false,
    }
  );
}
