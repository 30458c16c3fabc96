// Each engine has its own error shapes and its own idea of whose fault a status is. Clients get one of each.
import { z } from 'zod';
import { parseJson } from '../../common/json.js';
import { errorTypeOf, type OpenAiError } from '../../common/openai-error.js';
import type { Endpoint } from '../endpoints/endpoint.js';
import { sglangIsBusy } from './stream-error.js';

export interface EngineError {
  readonly status: number;
  readonly error: OpenAiError;
}

const maxMessageLength = 2000;

const detailed = z.object({
  message: z.string(),
  param: z.string().nullable().catch(null),
  code: z.string().nullable().catch(null),
});
const bare = (message: string): z.output<typeof detailed> => ({ message, param: null, code: null });

const knownShapes = z.union([
  z.object({ error: detailed }).transform(({ error }) => error), // vLLM, llama.cpp
  detailed, // SGLang
  z.object({ error: z.string() }).transform(({ error }) => bare(error)), // a refused key
  z.object({ detail: z.string() }).transform(({ detail }) => bare(detail)), // FastAPI
]);

/** llama.cpp answers 500 to much that is wrong with a request. Left so, clients would retry and the breaker trip. */
const llamaCppBadInput =
  /json\.exception|^Failed to parse (messages|tools)|input is not supported|is too large to process|^"prompt" |^'\w+' is required|^Cannot use both|^Unknown reasoning format/;

/** Its slots share one context unless it was given --parallel, and those that run have filled it. */
const llamaCppIsFull = /^Context size has been exceeded/;

/** So does vLLM, to an earlier reply that is empty or a refusal in the input of Responses. */
const vllmBadInput = /^'Response\w+' object has no attribute|^list index out of range$/;

const noSuchRoute = /^((File )?Not Found|Method Not Allowed|The engine answered with)/;

const contextOverflow = /maximum context length|exceeds the available context size|longer than the model's context/;

export function normaliseEngineError(
  { engine, apiKey }: Pick<Endpoint, 'engine' | 'apiKey'>,
  engineStatus: number,
  body: string,
): EngineError {
  // The client's key was good, or it would not have got this far.
  if (engineStatus === 401 || engineStatus === 403) {
    return gatewayFault('engine_key_refused', "The engine refused the gateway's key for it.");
  }
  if (engineStatus < 400) return gatewayFault('engine_error', `The engine answered ${engineStatus}, with no reply.`);

  // A provider may quote the key that it was sent. A short one is a placeholder, such as `none`.
  const withoutKey = (_: string, value: unknown): unknown =>
    typeof value === 'string' && apiKey && apiKey.length >= 8 ? value.replaceAll(apiKey, '[key]') : value;
  const { message, param, code } =
    knownShapes.safeParse(parseJson(body, withoutKey)).data ?? bare(`The engine answered with status ${engineStatus}.`);
  // The gateway has already found the model, so the name that it gave the engine is wrong.
  if (engineStatus === 404 && /\bmodel\b.* does not exist/.test(message)) {
    return gatewayFault('engine_lacks_model', 'The engine does not serve the model under the configured name.');
  }
  // With llama.cpp's 501, clients would try again. Its message names the flag that is missing.
  if (engineStatus === 501 || ([404, 405].includes(engineStatus) && noSuchRoute.test(message))) {
    const cause =
      engineStatus === 501 ? message.slice(0, maxMessageLength) : "This model's engine does not serve this route.";
    return { status: 404, error: { message: cause, type: errorTypeOf(404), param: null, code: 'route_not_served' } };
  }
  const status = trueStatus(engine, engineStatus, message);
  return {
    status,
    error: {
      message: message.slice(0, maxMessageLength),
      type: errorTypeOf(status),
      param,
      code: code ?? (contextOverflow.test(message) ? 'context_length_exceeded' : null),
    },
  };
}

function trueStatus(engine: Endpoint['engine'], status: number, message: string): number {
  if (engine === 'llamacpp' && status === 500 && llamaCppBadInput.test(message)) return 400;
  if (engine === 'llamacpp' && status === 500 && llamaCppIsFull.test(message)) return 503;
  if (engine === 'vllm' && status === 500 && vllmBadInput.test(message)) return 400;
  return engine === 'sglang' && status === 400 && sglangIsBusy.test(message) ? 503 : status;
}

function gatewayFault(code: string, message: string): EngineError {
  return { status: 502, error: { message, type: errorTypeOf(502), param: null, code } };
}
