import type { ServerDuplexStream } from '@grpc/grpc-js';
import { destination, pickerReplyDetails } from '../../../common/envoy-contract.js';
import { asBuffer } from '../../../common/bytes.js';
import type {
  HttpHeaders,
  ProcessingRequest,
} from '../../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import { refuse } from '../../openai/refusal.js';
import { readMeter } from '../../usage/meter-reading.js';
import { outcomeOfReport } from '../../usage/report.js';
import type { RequestNote } from '../../usage/request-note.js';
import { type Exchange, maxErrorBytes } from '../exchange.js';
import { readHeaders } from '../headers.js';
import { tooLarge } from '../intake.js';
import type { ExchangeParts } from '../parts.js';
import { answer, changedHeaders, clearRouteCache, reply, trailers, withMetadata } from '../replies.js';
import type { Changes, Dialect, Route, Step } from '../step.js';
import { detailsIn, inTheirTerms, servedIn, subsetIn, withOurHeaders } from './conventions.js';
import { chunksOf, isFullDuplex } from './full-duplex.js';
import { HeldBody } from './held-body.js';
import { type ReplyMeter, StreamMeter, WholeMeter } from './reply-meter.js';

type Parts = Pick<ExchangeParts, 'fleet' | 'requester' | 'settlement'>;

const wrongMode = refuse(
  500,
  'gateway_error',
  "Set both body modes of Envoy's ext_proc filter to FULL_DUPLEX_STREAMED.",
);

/**
 * For an Envoy that is set up for the endpoint-picker protocol. It has neither our meter nor our log, so both bodies pass
 * through here, and the request is settled here. Envoy wants the reply to headers before any reply to their body.
 */
export class DropInDialect implements Dialect {
  readonly #startEpochMs = Date.now();
  readonly #hasTrailers = { request: false, response: false };
  #subset: readonly string[] | undefined;
  /** Until it is sent on. */
  #request: { readonly body: HeldBody; isWhole: boolean } | undefined;
  #engineError: HeldBody | undefined;
  #route: Omit<Route, 'body' | 'original'> | undefined;
  #note: RequestNote | undefined;
  #meter: ReplyMeter | undefined;
  #reply: { status: number; details?: string | undefined; bodyBytes: number } = { status: 499, bodyBytes: 0 };
  #served: string | undefined;
  #isOver = false;

  constructor(
    private readonly exchange: Exchange,
    private readonly stream: ServerDuplexStream<ProcessingRequest, Buffer>,
    private readonly parts: Parts,
  ) {}

  hear(message: ProcessingRequest): Step | undefined {
    const [{ exchange }, { request }] = [this, message];
    if (this.#isOver) return undefined;
    switch (request.case) {
      case 'requestHeaders':
        this.#subset = subsetIn(message);
        if (!isFullDuplex(message)) return exchange.refuse(wrongMode);
        return exchange.onRequestHeaders(
          withOurHeaders(readHeaders(request.value), this.parts.fleet.snapshot.admission.bands),
          !request.value.endOfStream,
        );
      case 'requestBody':
        return this.#onRequestChunk(asBuffer(request.value.body), request.value.endOfStream);
      case 'requestTrailers':
        this.#hasTrailers.request = true;
        return this.#onRequestChunk(Buffer.alloc(0), true);
      case 'responseHeaders':
        return this.#onReplyHeaders(request.value, servedIn(message), detailsIn(message));
      case 'responseBody':
        return this.#onReplyChunk(asBuffer(request.value.body), request.value.endOfStream);
      case 'responseTrailers':
        this.#hasTrailers.response = true;
        return this.#onReplyChunk(Buffer.alloc(0), true);
      case undefined:
        throw new Error('Envoy sent a message of an unknown kind');
    }
  }

  say(step: Step): void {
    if (this.#isOver) return;
    switch (step.kind) {
      case 'answer': {
        const told = inTheirTerms(step);
        this.#reply = { status: told.status, details: pickerReplyDetails + told.reason, bodyBytes: 0 };
        this.#note = told.note;
        this.#isOver = true;
        this.#write([answer({ ...told, headers: { ...told.headers, 'x-request-id': this.exchange.requestId } })]);
        break;
      }
      case 'send-body':
        this.#request = { body: new HeldBody(step, Infinity), isWhole: false };
        break;
      case 'send-error':
        this.#engineError = new HeldBody(step, maxErrorBytes);
        break;
      case 'keep-waiting':
        // In full duplex Envoy waits without a limit.
        break;
      case 'route':
        this.#sendRequest(step);
        break;
      case 'pass-reply':
      case 'replace-error':
        this.#sendReplyHeaders(step);
        break;
    }
  }

  /** Envoy closes the stream alike when the client leaves and when the engine's connection breaks. */
  end(): void {
    const { exchange } = this;
    const note = this.#note ?? (this.#isOver ? undefined : exchange.note);
    const addresses = this.#route?.addresses ?? [];
    const address = this.#served ?? addresses[0];
    exchange.onEnd();
    if (!note) return;
    const attempts = addresses.indexOf(address ?? '') + 1;
    const details = this.#reply.details ?? 'downstream_remote_disconnect';
    const reply = { ...this.#reply, details, isWhole: details === 'via_upstream', meter: readMeter(this.#meter?.seen) };
    const times = { startEpochMs: this.#startEpochMs, durationMs: Date.now() - this.#startEpochMs };
    this.parts.settlement.settle(
      outcomeOfReport({ requestId: exchange.requestId, note, address, attempts, reply, ...times }),
    );
  }

  #onRequestChunk(chunk: Buffer, isLast: boolean): Step | undefined {
    const { snapshot } = this.parts.fleet;
    // Some releases of Envoy send a large body's last chunk twice.
    if (!this.#request || this.#request.isWhole) return undefined;
    const { body } = this.#request;
    this.#request.isWhole = isLast;
    body.add(chunk);
    if (body.bytes > snapshot.maxBodyBytes) return this.exchange.refuse(tooLarge(snapshot));
    return isLast ? this.exchange.onRequestBody(body.take(), this.#subset) : undefined;
  }

  #sendRequest({ original, body: edited, ...route }: Route): void {
    const held = this.#request?.body;
    // Envoy has given up on it, and made a reply of its own.
    if (!held) return;
    const body = edited ? Buffer.concat(edited) : original;
    const addresses = route.addresses.slice(0, this.parts.fleet.snapshot.dropIn.destinations);
    const chosen = { [destination.key]: addresses.join(',') };
    const set = { ...held.changes.set, ...route.set, ...chosen, 'x-request-id': this.exchange.requestId };
    const headers = [changedHeaders({ set, remove: held.changes.remove, body: [body] }), clearRouteCache];
    this.#write([reply('requestHeaders', headers, withMetadata({ [destination.namespace]: chosen }))]);
    this.#sendChunks('request', body, true);
    this.#route = { ...route, addresses };
    this.#note = route.note;
    this.#request = undefined;
  }

  #onReplyHeaders(message: HttpHeaders, served: string | undefined, details = 'via_upstream'): Step {
    const [headers, route] = [readHeaders(message), this.#route];
    this.#served = route?.addresses.find((one) => one === served);
    this.#reply.status = Number(headers.get(':status'));
    const hasAnswered = details === 'via_upstream';
    if (message.endOfStream || !hasAnswered) this.#reply.details = details;
    this.#request = undefined;
    if (route && this.#reply.status === 200) {
      const { firstTokenNotice: notice } = route;
      const onFirstToken = (): void => {
        if (notice) this.parts.requester.firstToken(notice);
      };
      const isStream = headers.get('content-type')?.includes('text/event-stream');
      this.#meter = isStream ? new StreamMeter(route, onFirstToken) : new WholeMeter();
    }
    const attempts = (route?.addresses.indexOf(served ?? '') ?? -1) + 1;
    return this.exchange.onResponseHeaders(headers, !message.endOfStream, {
      address: served,
      attempts,
      hasAnswered,
    });
  }

  #onReplyChunk(chunk: Buffer, isLast: boolean): Step | undefined {
    if (isLast) this.#reply.details ??= 'via_upstream';
    if (this.#engineError) {
      this.#engineError.add(chunk);
      return isLast ? this.exchange.onErrorBody(this.#engineError.take()) : undefined;
    }
    const passed = this.#meter?.read(chunk, isLast) ?? chunk;
    this.#reply.bodyBytes += passed.length;
    this.#sendChunks('response', passed, isLast);
    return undefined;
  }

  #sendReplyHeaders({ body, ...changes }: Changes): void {
    const held = this.#engineError?.changes;
    const set = { ...held?.set, ...changes.set, 'x-request-id': this.exchange.requestId };
    const remove = this.#meter instanceof StreamMeter ? ['content-length'] : [];
    // A reply that had no body cannot be given one.
    this.#write([reply('responseHeaders', [changedHeaders({ set, remove, body: held && body })])]);
    if (held && body) this.#sendChunks('response', Buffer.concat(body), true);
    this.#reply.status = Number(changes.set?.[':status'] ?? this.#reply.status);
  }

  #sendChunks(side: 'request' | 'response', bytes: Uint8Array, isLast: boolean): void {
    this.#write(chunksOf(`${side}Body`, bytes, isLast && !this.#hasTrailers[side]));
    if (isLast && this.#hasTrailers[side]) this.#write([trailers(`${side}Trailers`)]);
  }

  /** While Envoy does not take a reply's chunks, no more are read. */
  #write(messages: Iterable<Buffer>): void {
    const { stream } = this;
    for (const message of messages) stream.write(message);
    if (stream.writableNeedDrain && !stream.isPaused()) stream.pause().once('drain', () => stream.resume());
  }
}
