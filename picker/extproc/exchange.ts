import type { JsonObject } from '@bufbuild/protobuf';
import type { Clock } from '../../common/clock.js';
import { type Api, destination, healthPath, pickerNamespace, type RouteName } from '../../common/envoy-contract.js';
import { asBuffer } from '../../common/grpc.js';
import type {
  HttpBody,
  HttpHeaders,
  ProcessingResponse,
} from '../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import { authenticate } from '../access/authenticate.js';
import type { Caller } from '../access/caller.js';
import type { Dispatch, Dispatcher } from '../dispatcher.js';
import type { Fleet } from '../endpoints/fleet.js';
import type { Replica } from '../endpoints/replica.js';
import { engineBody } from '../openai/engine-body.js';
import { normaliseEngineError } from '../openai/engine-error.js';
import { modelEntry, modelList, resolveModel } from '../openai/models.js';
import { quoted, type Refusal, refuse } from '../openai/refusal.js';
import { type InferenceRequest, readRequest } from '../openai/request.js';
import { encodeNote, type RequestNote } from '../usage/request-note.js';
import { headersForClient, headersForEngine, headersForError, headersToDrop, readHeaders } from './headers.js';
import { checkBodyHeaders, pathOf, targetOf, ticketFor } from './intake.js';
import * as replies from './replies.js';

export interface ExchangeParts {
  readonly fleet: Fleet;
  readonly dispatcher: Dispatcher;
  readonly clock: Clock;
}

type Phase =
  | { readonly name: 'start' }
  | { readonly name: 'authenticated'; readonly api: Api; readonly caller: Caller; readonly headers: HeaderMap }
  | { readonly name: 'dispatched'; readonly dispatch: Dispatch; readonly queueMs: number }
  | { readonly name: 'engine-error'; readonly replica: Replica; readonly headers: HeaderMap };

type HeaderMap = ReadonlyMap<string, string>;

const maxErrorBytes = 2 ** 20;

/** One request, as Envoy shows it to the picker. The methods are Envoy's phases, in order. */
export class Exchange {
  requestId: string | undefined;
  #phase: Phase = { name: 'start' };
  #note: RequestNote = {};
  #dispatch: Dispatch | undefined;

  constructor(private readonly parts: ExchangeParts) {}

  /** Authenticates, so that Envoy buffers no body for a stranger. */
  onRequestHeaders(message: HttpHeaders): ProcessingResponse {
    const { snapshot } = this.parts.fleet;
    const headers = readHeaders(message);
    this.requestId = headers.get('x-request-id');
    if (pathOf(headers) === healthPath) return replies.answer({ status: 200, json: { status: 'ok' }, reason: 'ok' });

    const target = targetOf(headers);
    if (target.kind === 'refusal') return this.refuse(target);
    const caller = authenticate(snapshot, headers);
    if (caller.kind === 'refusal') return this.refuse(caller);
    this.#note = { key: caller.keyName };

    if (target.kind === 'model-list') {
      return replies.answer({ status: 200, json: modelList(snapshot, caller), reason: 'ok' });
    }
    if (target.kind === 'model-entry') {
      const model = resolveModel(snapshot, caller, target.name);
      if (model.kind === 'refusal') return this.refuse(model);
      return replies.answer({ status: 200, json: modelEntry(snapshot, target.name), reason: 'ok' });
    }

    if (message.endOfStream) return this.refuse(refuse(400, 'invalid_json', 'The body is empty; send a JSON object.'));
    const hopeless = checkBodyHeaders(snapshot, headers);
    if (hopeless) return this.refuse(hopeless);
    this.#phase = { name: 'authenticated', api: target.api, caller, headers };
    // The query goes too: some engines take options from it.
    return replies.continueRequest({ set: { ':path': pathOf(headers) }, remove: headersToDrop(headers) });
  }

  /** Reads the body, chooses replicas and takes a lease. */
  onRequestBody(message: HttpBody): ProcessingResponse {
    const { api, caller, headers } = this.#expect('authenticated');
    const { fleet, dispatcher, clock } = this.parts;
    const body = asBuffer(message.body);

    const request = readRequest(body, fleet.snapshot.router.media_hosts);
    if (request.kind === 'refusal') return this.refuse(request);
    const model = resolveModel(fleet.snapshot, caller, request.model);
    if (model.kind === 'refusal') return this.refuse(model);
    this.#note = { ...this.#note, model: model.name };
    const ticket = ticketFor(fleet, { caller, model, headers });
    if (ticket.kind === 'refusal') return this.refuse(ticket);

    const askedAtMs = clock.nowMs();
    const dispatch = (this.#dispatch = dispatcher.dispatch(ticket));
    if (!dispatch) return this.refuse(this.#noEndpoint(model.name));
    const queueMs = clock.nowMs() - askedAtMs;

    this.#phase = { name: 'dispatched', dispatch, queueMs };
    this.#note = {
      ...this.#note,
      model: dispatch.replicas[0].endpoint.model,
      dispatch: {
        api,
        estimatedPromptTokens: request.estimatedPromptTokens,
        queueMs: Math.round(queueMs),
        replicas: dispatch.replicas.map(({ endpoint: { id, pool }, address = '' }) => ({ id, pool, address })),
      },
    };
    return this.#route(body, request, dispatch);
  }

  #route(body: Buffer, request: InferenceRequest, dispatch: Dispatch): ProcessingResponse {
    const { inject_usage, continuous_usage, forward_fields } = this.parts.fleet.snapshot.router;
    const changes = {
      set: headersForEngine(dispatch, request.streamed),
      body: engineBody(body, request, {
        servedModel: dispatch.replicas[0].endpoint.servedModel,
        usage: !inject_usage ? 'as-asked' : continuous_usage ? 'continuous' : 'final',
        forwardFields: forward_fields,
      }),
    };
    const route: RouteName = request.streamed ? 'streamed' : 'whole';
    return replies.routeRequest(changes, {
      [destination.namespace]: { [destination.key]: dispatch.replicas.map(({ address }) => address).join(',') },
      ...this.#metadata({ route, withhold_usage: inject_usage && !request.wantsUsage }),
    });
  }

  /** Learns who served. The reply's body stays in Envoy, unless it is an engine's error. */
  onResponseHeaders(message: HttpHeaders, attributes: JsonObject = {}): ProcessingResponse {
    // Envoy's own refusals pass here too, such as that of a body that outgrew the limit.
    if (this.#phase.name !== 'dispatched') return replies.continueResponse({});
    const { dispatch, queueMs } = this.#phase;
    const replica = followRetries(dispatch, attributes);
    const headers = readHeaders(message);
    const set = headersForClient(replica.endpoint, queueMs);
    const isReply = headers.get(':status') === '200' && !message.endOfStream;
    if (isReply || attributes['response.code_details'] !== 'via_upstream') {
      return replies.continueResponse({ set });
    }

    this.#phase = { name: 'engine-error', replica, headers };
    if (!message.endOfStream) return replies.askForResponseBody({ set });
    const error = this.#engineError('');
    return replies.continueResponse({ ...error, set: { ...set, ...error.set } });
  }

  onResponseBody(message: HttpBody): ProcessingResponse {
    return replies.replaceResponse(this.#engineError(asBuffer(message.body).toString('utf8', 0, maxErrorBytes)));
  }

  /** The reply ended, the client left or the engine failed. These look alike here; the access log tells them apart. */
  onEnd(): void {
    this.#dispatch?.lease.release();
  }

  refuse({ status, error, retryAfterSeconds }: Refusal): ProcessingResponse {
    return replies.answer({
      status,
      json: { error },
      reason: error.code,
      headers: {
        ...(status === 401 && { 'www-authenticate': 'Bearer' }),
        ...(retryAfterSeconds !== undefined && { 'retry-after': String(retryAfterSeconds) }),
      },
      dynamicMetadata: this.#metadata(),
    });
  }

  #noEndpoint(model: string): Refusal {
    return {
      ...refuse(503, 'no_endpoint', `No engine for the model ${quoted(model)} is available.`),
      retryAfterSeconds: Math.ceil(this.parts.fleet.snapshot.router.scrape_interval.ms / 1000),
    };
  }

  #engineError(engineBody: string): { set: replies.Headers; body: Buffer } {
    const { replica, headers } = this.#expect('engine-error');
    const normalised = normaliseEngineError(replica.endpoint.engine, Number(headers.get(':status')), engineBody);
    return {
      set: headersForError(normalised, headers),
      body: Buffer.from(JSON.stringify({ error: normalised.error })),
    };
  }

  #metadata(fields?: JsonObject): JsonObject {
    return { [pickerNamespace]: { ...fields, note: encodeNote(this.#note) } };
  }

  #expect<Name extends Phase['name']>(name: Name): Extract<Phase, { name: Name }> {
    if (this.#phase.name !== name) throw new Error(`Envoy sent a message for phase ${name} in ${this.#phase.name}`);
    return this.#phase as Extract<Phase, { name: Name }>;
  }
}

/** Moves the lease to the replica that Envoy ended up on, and blames those that failed before it. */
function followRetries({ replicas, lease }: Dispatch, attributes: JsonObject): Replica {
  const index = replicas.findIndex(({ address }) => address === attributes['upstream.address']);
  const served = replicas[index] ?? replicas[0];
  // Envoy skips an address that it does not know without counting an attempt, and then no one is to blame.
  if (index + 1 === attributes['upstream.request_attempt_count']) {
    for (const { health } of replicas.slice(0, index)) {
      health.coolDown();
      health.failed();
    }
  }
  lease.moveTo(served);
  return served;
}
