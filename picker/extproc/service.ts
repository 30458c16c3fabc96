import type { ServerDuplexStream } from '@grpc/grpc-js';
import type { Logger } from '../../common/logging.js';
import type { ProcessingRequest } from '../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import { refuse } from '../openai/refusal.js';
import { envoysContext } from '../tracing/context.js';
import { DropInDialect } from './drop-in/dialect.js';
import { Exchange } from './exchange.js';
import { OwnDialect } from './own-dialect.js';
import type { ExchangeParts } from './parts.js';
import { dropReadBuffers } from './read-buffers.js';
import type { Dialect, Send } from './step.js';

/** Envoy opens one stream for each request, and keeps it until the reply ends. */
export class ExtProcService {
  readonly #exchanges = new Map<Exchange, Dialect>();
  /** The way to finish each, by its request's id. */
  readonly #finishers = new Map<string, () => void>();

  constructor(
    private readonly parts: ExchangeParts,
    private readonly log: Logger,
  ) {}

  get openStreams(): number {
    return this.#exchanges.size;
  }

  get undecided(): number {
    return [...this.#exchanges.keys()].filter(({ isUndecided }) => isUndecided).length;
  }

  /** For the process's end. The streams stay open, since Envoy would take a clean close for a reply that is complete. */
  settleAll(): void {
    for (const [exchange, dialect] of this.#exchanges) if (this.#exchanges.delete(exchange)) dialect.end();
  }

  /** For a request that Envoy has reported as over. Its stream's own end may still be unread, behind a decision for it. */
  finish(requestId: string): void {
    this.#finishers.get(requestId)?.();
  }

  serve(stream: ServerDuplexStream<ProcessingRequest, Buffer>): void {
    const fail = (error: unknown): void => {
      if (!this.#exchanges.has(exchange)) return;
      this.log.error({ request_id: exchange.requestId, err: error }, 'the picker failed on a request');
      dialect.say(exchange.refuse(refuse(500, 'gateway_error', 'The gateway failed on this request.')));
    };
    const send: Send = {
      now: (make) => {
        // A message can still be in the queue when its stream is cancelled, and a lease taken for it would never end.
        if (!this.#exchanges.has(exchange)) return;
        try {
          const step = make();
          if (step) dialect.say(step);
        } catch (error) {
          fail(error);
        }
      },
      after: (result, make) => void result.then((value) => send.now(() => make(value)), fail),
    };
    const exchange: Exchange = new Exchange(this.parts, send, envoysContext(stream.metadata));
    const dialect: Dialect = this.parts.fleet.snapshot.dropIn.enabled
      ? new DropInDialect(exchange, stream, this.parts)
      : new OwnDialect(exchange, stream);
    this.#exchanges.set(exchange, dialect);
    stream.on('data', (message: ProcessingRequest) => {
      dropReadBuffers(stream);
      send.now(() => dialect.hear(message));
    });

    // `end` is Envoy's half of a graceful close, which must be answered or Envoy resets the stream. `cancelled` comes
    // once on every stream, however it ends.
    const finish = (): void => {
      if (!this.#exchanges.delete(exchange)) return;
      this.#finishers.delete(exchange.requestId);
      dialect.end();
      stream.end();
    };
    stream.once('data', () => this.#exchanges.has(exchange) && this.#finishers.set(exchange.requestId, finish));
    stream.on('end', finish).on('cancelled', finish);
  }
}
