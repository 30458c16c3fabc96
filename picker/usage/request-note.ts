import { z } from 'zod';

const batch = z.object({ prompts: z.number(), sequences: z.number() });

/** Whom a dispatched request is charged to, and at what price, whatever has changed by the time that it ends. */
const bill = z.object({
  epochMs: z.number(),
  /** The key's, and then those above it. */
  scopeIds: z.array(z.string()),
  api: z.string(),
  model: z.string(),
  servedModel: z.string(),
  band: z.string(),
  cacheDecision: z.string(),
  price: z.object({ input: z.number(), cached: z.number(), output: z.number() }),
  /** An estimate. */
  promptTokens: z.number(),
  /** Only if it asks for more than one sequence. */
  batch: batch.optional(),
  /** Replaces `batch` on llama.cpp, which obeys `n_cmpl`. */
  llamaCppBatch: batch.optional(),
  isHeld: z.boolean(),
  /** The seed of the picker that admitted it, if that wants to hear what it used. */
  admittedBy: z.number().optional(),
  isStreamed: z.boolean().optional(),
  /** The picker has had a replica read the prompt. */
  isPrefilled: z.boolean().optional(),
});

export type Bill = z.output<typeof bill>;

const schema = z.object({
  /** The seed of the picker that has the request. Its answer replaces the note with one that lacks this. */
  awaitedPicker: z.number().optional(),
  key: z.string().optional(),
  keyId: z.string().optional(),
  /** From the catalog, never the client's own text, since it becomes a metric's label. */
  model: z.string().optional(),
  band: z.string().optional(),
  queueMs: z.number().optional(),
  dispatch: z
    .object({
      bill,
      /** What the replica that prefilled it had cached. To the one that decodes, all of it looks cached. */
      prefillCachedTokens: z.number().optional(),
      charge: z.object({ lane: z.string(), tenant: z.string(), tokens: z.number() }).optional(),
      replicas: z.array(
        z.object({
          id: z.string(),
          pool: z.string(),
          address: z.string(),
          url: z.string().optional(),
          engine: z.string().optional(),
        }),
      ),
    })
    .optional(),
});

/**
 * What the picker knew of a request. It travels in Envoy's metadata and returns in the access log, so any picker can
 * settle the request, even one started since. Pickers of two versions meet in an upgrade: add only optional fields.
 */
export type RequestNote = z.output<typeof schema>;

export type Billing = Pick<NonNullable<RequestNote['dispatch']>, 'bill' | 'prefillCachedTokens'>;

export function encodeNote(note: RequestNote): string {
  return JSON.stringify(note);
}

export function decodeNote(text: unknown): RequestNote {
  return typeof text === 'string' ? schema.parse(JSON.parse(text)) : {};
}
