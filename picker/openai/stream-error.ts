// A stream has had its 200, so only its error event says whose fault a failure is. On Responses and Messages, engines lose the status.
import { z } from 'zod';
import { parseJson } from '../../common/json.js';

/** Why SGLang sheds a request, which is a 503 on its other routes. An error may quote the client, but not at its start. */
export const sglangIsBusy =
  /^(503: )?(The request queue is full|The request is aborted by a higher priority|Request (waiting|running) timeout reached)/;

/** vLLM fails to translate a chat's error for Messages, and quotes the end of it. */
const vllmHidesBadRequest = /^\d+ validation errors? for ChatCompletionStreamResponse[^]*'code': 400\}\}/;

/** Anthropic's errors have no number. */
const statusOfType = new Map([
  ['invalid_request_error', 400],
  ['not_found_error', 404],
  ['request_too_large', 413],
  ['rate_limit_error', 429],
  ['overloaded_error', 503],
]);

const text = z.string().catch('');
const fields = z
  .object({ code: z.union([z.int().min(400).max(599), text]), type: text, message: text })
  .catch({ code: '', type: '', message: '' });

interface Stream {
  readonly engine: string | undefined;
  readonly api: string;
  /** Those of output that came before the error. */
  readonly events: number;
}

/** The status that an error, as JSON, stands for. */
export function statusOfStreamError(error: string, { engine, api, events }: Stream): number {
  const { code, type, message } = fields.parse(parseJson(error));
  // Its type is `invalid_request_error`, but the key is the gateway's.
  if (code === 'invalid_api_key') return 401;
  const stated = typeof code === 'number' ? code : statusOfType.get(type);
  if (stated !== undefined && stated !== 500) return stated;
  if (code === 'rate_limit_exceeded') return 429;
  // A prompt can make the model write a tool call that cannot be parsed.
  if (/^invalid_|^context_length_exceeded$|_tool_call$/.test(String(code))) return 400;
  if (engine === 'vllm' && vllmHidesBadRequest.test(message)) return 400;
  if (engine !== 'sglang' || api !== 'responses') return 500;
  if (sglangIsBusy.test(message)) return 503;
  if (stated !== undefined) return stated;
  // It checks a request once the stream has begun, may send one stray token, and calls any mistake a `server_error`.
  return events > 1 ? 500 : 400;
}
