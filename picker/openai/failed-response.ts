// Responses has no status for a request that fails once its stream has begun, and SGLang loses the one that it had.
import { z } from 'zod';
import { parseJson } from '../../common/json.js';

/** Why SGLang sheds a request, which is a 503 on its other routes. An error may quote the client, but not at its start. */
export const sglangIsBusy =
  /^(503: )?(The request queue is full|The request is aborted by a higher priority|Request (waiting|running) timeout reached)/;

const failure = z
  .object({ code: z.string().catch(''), message: z.string().catch('') })
  .catch({ code: '', message: '' });

/** The status that a `response.failed` event stands for, from its `error` as JSON. */
export function statusOfFailedResponse(error: string, engine: string | undefined, hasOutput: boolean): number {
  const { code, message } = failure.parse(parseJson(error));
  if (code === 'rate_limit_exceeded') return 429;
  if (code.startsWith('invalid_') || code === 'context_length_exceeded') return 400;
  if (engine !== 'sglang') return 500;
  if (sglangIsBusy.test(message)) return 503;
  // It checks a request only after the stream has begun, and calls whatever is wrong with it a `server_error`.
  return hasOutput ? 500 : 400;
}
