// Which headers cross the gateway, in each direction.
import { pathOfApi } from '../../common/apis.js';
import { traceHeaders } from '../../common/envoy-contract.js';
import { asBuffer } from '../../common/bytes.js';
import type { HttpHeaders } from '../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import type { Assignment } from '../coordination/booking.js';
import type { Endpoint } from '../endpoints/endpoint.js';
import type { EngineError } from '../openai/engine-error.js';
import type { InferenceRequest } from '../openai/request.js';
import type { RequestNote } from '../usage/request-note.js';

export type Headers = Readonly<Record<string, string>>;

export function readHeaders(message: HttpHeaders): Map<string, string> {
  const entries = message.headers?.headers ?? [];
  return new Map(entries.map(({ key, rawValue }) => [key, asBuffer(rawValue).toString('latin1')]));
}

/**
 * Everything else is dropped: the client's key and cookies, headers that steer Envoy or an engine, and `accept-encoding`,
 * since the meter must see plain text.
 */
const forwarded = new Set([
  ...['accept', 'anthropic-version', 'content-length', 'content-type', 'user-agent'],
  ...[...traceHeaders, 'x-forwarded-proto', 'x-request-id'],
]);

export function headersToDrop(headers: ReadonlyMap<string, string>): string[] {
  return [...headers.keys()].filter((name) => !name.startsWith(':') && !forwarded.has(name));
}

/** A provider's other headers name our account there, its limits and its cookies. */
const takenFromProviders = new Set(['content-type', 'content-length', 'transfer-encoding', 'retry-after', 'date']);

export function replyHeadersToDrop({ engine }: Endpoint, headers: ReadonlyMap<string, string>): string[] {
  if (engine !== 'provider') return [];
  return [...headers.keys()].filter((name) => !name.startsWith(':') && !takenFromProviders.has(name));
}

/** Both engines drop the body's `priority` on Messages. */
const priorityHeaders: Partial<Record<Endpoint['engine'], string>> = {
  vllm: 'x-vllm-priority',
  sglang: 'x-override-priority',
};

export function headersForEngine(
  replicas: Assignment['replicas'],
  { api, streamed }: InferenceRequest,
  priority: number | undefined,
): Headers {
  const { apiKey, engine, url } = replicas[0].endpoint;
  const provider = engine === 'provider' ? new URL(url) : undefined;
  // llama.cpp closes the connection after a stream but does not say so, and the next request would meet that close.
  const closes = streamed && replicas.some(({ endpoint }) => endpoint.engine === 'llamacpp');
  const priorityHeader = api === 'messages' ? priorityHeaders[engine] : undefined;
  return {
    'content-type': 'application/json',
    ...(apiKey !== undefined && { authorization: `Bearer ${apiKey}` }),
    ...(provider && {
      ':authority': provider.host,
      ':path': provider.pathname.replace(/\/$/, '') + pathOfApi(api).slice('/v1'.length),
    }),
    ...(priorityHeader && priority !== undefined && { [priorityHeader]: String(priority) }),
    ...(closes && { connection: 'close' }),
  };
}

export function headersForClient(
  { id, pool }: Endpoint,
  { model = '', queueMs = 0 }: RequestNote,
  cacheDecision: string,
): Headers {
  return {
    'x-llmgw-replica': id,
    'x-llmgw-pool': pool,
    'x-llmgw-served-model': model,
    'x-llmgw-queue-ms': String(queueMs),
    'x-llmgw-cache-decision': cacheDecision,
  };
}

export function headersForError({ status }: EngineError, engineHeaders: ReadonlyMap<string, string>): Headers {
  return {
    ':status': String(status),
    'content-type': 'application/json',
    ...((status === 429 || status === 503) && { 'retry-after': engineHeaders.get('retry-after') ?? '1' }),
  };
}
