import type { ServerDuplexStream } from '@grpc/grpc-js';
import type { Logger } from '../../common/logging.js';
import type {
  ProcessingRequest,
  ProcessingResponse,
} from '../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import { refuse } from '../openai/refusal.js';
import { Exchange, type ExchangeParts } from './exchange.js';
import { continueTrailers } from './replies.js';

/** Envoy opens one stream for each request, and keeps it until the reply ends. */
export class ExtProcService {
  readonly #exchanges = new Set<Exchange>();

  constructor(
    private readonly parts: ExchangeParts,
    private readonly log: Logger,
  ) {}

  get openStreams(): number {
    return this.#exchanges.size;
  }

  get undecided(): number {
    return [...this.#exchanges].filter(({ isUndecided }) => isUndecided).length;
  }

  serve(stream: ServerDuplexStream<ProcessingRequest, ProcessingResponse>): void {
    const send = (make: () => ProcessingResponse | undefined): void => {
      // A message can still be in the queue when its stream is cancelled, and a lease taken for it would never end.
      if (!this.#exchanges.has(exchange)) return;
      try {
        const message = make();
        if (message) stream.write(message);
      } catch (error) {
        this.log.error({ request_id: exchange.requestId, err: error }, 'the picker failed on a request');
        stream.write(exchange.refuse(refuse(500, 'gateway_error', 'The gateway failed on this request.')));
      }
    };
    const exchange: Exchange = new Exchange(this.parts, send);
    this.#exchanges.add(exchange);
    stream.on('data', (message: ProcessingRequest) => send(() => reply(exchange, message)));

    // `end` is Envoy's half of a graceful close, which must be answered or Envoy resets the stream. `cancelled` comes
    // once on every stream, however it ends.
    const finish = (): void => {
      if (!this.#exchanges.delete(exchange)) return;
      exchange.onEnd();
      stream.end();
    };
    stream.on('end', finish).on('cancelled', finish);
  }
}

function reply(exchange: Exchange, { request, attributes }: ProcessingRequest): ProcessingResponse | undefined {
  switch (request.case) {
    case 'requestHeaders':
      return exchange.onRequestHeaders(request.value);
    case 'requestBody':
      return exchange.onRequestBody(request.value);
    case 'responseHeaders':
      return exchange.onResponseHeaders(request.value, attributes['envoy.filters.http.ext_proc']);
    case 'responseBody':
      return exchange.onResponseBody(request.value);
    case 'requestTrailers':
    case 'responseTrailers':
      return continueTrailers(request.case);
    case undefined:
      throw new Error('Envoy sent a message of an unknown kind');
  }
}
