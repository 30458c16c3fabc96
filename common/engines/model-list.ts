import { z } from 'zod';
import { parseJson } from '../json.js';

const tokens = z.int().min(1).max(1_000_000_000).optional().catch(undefined);

const listedModel = z
  .object({
    id: z.string(),
    owned_by: z.unknown().optional(),
    max_model_len: tokens,
    meta: z.object({ n_ctx: tokens }).optional().catch(undefined),
  })
  .transform(({ id, owned_by, max_model_len, meta }) => ({
    id,
    ownedBy: owned_by,
    contextTokens: max_model_len ?? meta?.n_ctx,
  }));

/** Reads an engine's `/v1/models`. Anything else lists nothing. */
export function readModelList(text: string): z.output<typeof listedModel>[] {
  return z.object({ data: z.array(listedModel) }).safeParse(parseJson(text)).data?.data ?? [];
}
