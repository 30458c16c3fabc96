// Which headers cross the gateway, in each direction.
import { asBuffer } from '../../common/grpc.js';
import type { HttpHeaders } from '../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import type { Assignment } from '../coordination/booking.js';
import type { Endpoint } from '../endpoints/endpoint.js';
import type { EngineError } from '../openai/engine-error.js';
import type { Headers } from './replies.js';

export function readHeaders(message: HttpHeaders): Map<string, string> {
  const entries = message.headers?.headers ?? [];
  return new Map(entries.map(({ key, rawValue }) => [key, asBuffer(rawValue).toString('latin1')]));
}

/**
 * Everything else is dropped: the client's key and cookies, headers that steer Envoy or an engine, and `accept-encoding`,
 * since the meter must see plain text.
 */
const forwarded = new Set([
  ...['accept', 'content-length', 'content-type', 'user-agent'],
  ...['traceparent', 'tracestate', 'x-forwarded-proto', 'x-request-id'],
]);

export function headersToDrop(headers: ReadonlyMap<string, string>): string[] {
  return [...headers.keys()].filter((name) => !name.startsWith(':') && !forwarded.has(name));
}

export function headersForEngine({ replicas }: Assignment, streamed: boolean): Headers {
  const { apiKey } = replicas[0].endpoint;
  // llama.cpp closes the connection after a stream but does not say so, and the next request would meet that close.
  const closes = streamed && replicas.some(({ endpoint }) => endpoint.engine === 'llamacpp');
  return {
    'content-type': 'application/json',
    // With more retries than addresses, the client would see "no healthy upstream" for the last engine's answer.
    'x-envoy-max-retries': String(replicas.length - 1),
    ...(apiKey !== undefined && { authorization: `Bearer ${apiKey}` }),
    ...(closes && { connection: 'close' }),
  };
}

export function headersForClient({ id, pool, model }: Endpoint, queueMs: number, cacheDecision: string): Headers {
  return {
    'x-llmgw-replica': id,
    'x-llmgw-pool': pool,
    'x-llmgw-served-model': model,
    'x-llmgw-queue-ms': String(Math.round(queueMs)),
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
