import type { Api } from '../../common/apis.js';
import type { CancelTimer } from '../../common/clock.js';
import { healthPath } from '../../common/envoy-contract.js';
import { errorReply, type ErrorShape } from '../../common/openai-error.js';
import { authenticate } from '../access/authenticate.js';
import type { Caller } from '../access/caller.js';
import { describeCaller } from '../access/me.js';
import type { Endpoint } from '../endpoints/endpoint.js';
import { normaliseEngineError } from '../openai/engine-error.js';
import { modelEntry, modelList, resolveModel } from '../openai/models.js';
import { type Refusal, refuse } from '../openai/refusal.js';
import type { TraceContext } from '../tracing/context.js';
import type { RequestTrace } from '../tracing/request-trace.js';
import type { RequestNote } from '../usage/request-note.js';
import { type Headers, headersForError, headersToDrop, replyHeadersToDrop } from './headers.js';
import { checkBodyHeaders, pathOf, targetOf } from './intake.js';
import type { ExchangeParts } from './parts.js';
import { Passage, type Upstream } from './passage.js';
import type { Answer, Send, Step } from './step.js';

type HeaderMap = ReadonlyMap<string, string>;

type Phase =
  | { readonly name: 'start' | 'passing' | 'ended' }
  | { readonly name: 'authenticated'; readonly api: Api; readonly caller: Caller; readonly headers: HeaderMap }
  | { readonly name: 'engine-error'; readonly endpoint: Endpoint; readonly headers: HeaderMap };

export const maxErrorBytes = 2 ** 20;

/** One request, as Envoy shows it to the picker. The methods are Envoy's phases, in order. */
export class Exchange {
  requestId = '';
  #phase: Phase = { name: 'start' };
  #errorShape: ErrorShape = 'openai';
  #caller: Caller | undefined;
  #passage: Passage | undefined;
  #trace: RequestTrace | undefined;
  #cancelTimer: CancelTimer | undefined;

  constructor(
    private readonly parts: ExchangeParts,
    private readonly send: Send,
    /** Absent unless Envoy traces. */
    private readonly traceContext: TraceContext | undefined,
  ) {}

  /** Whether it would fail if the picker went now. */
  get isUndecided(): boolean {
    return this.#phase.name !== 'ended' && !(this.#phase.name === 'passing' && this.#passage?.isOnItsWay);
  }

  get note(): RequestNote {
    return this.#passage?.note ?? { key: this.#caller?.keyName, keyId: this.#caller?.keyId };
  }

  /** Authenticates, so that Envoy buffers no body for a stranger. */
  onRequestHeaders(headers: HeaderMap, hasBody: boolean): Step | undefined {
    const { snapshot } = this.parts.fleet;
    this.requestId = headers.get('x-request-id') ?? '';
    if (pathOf(headers) === healthPath) return ok({ status: 'ok' });
    if (pathOf(headers).startsWith('/v1/messages')) this.#errorShape = 'anthropic';

    const target = targetOf(headers);
    if (target.kind === 'refusal') return this.refuse(target);
    const caller = authenticate(snapshot, this.parts.tenancy, headers);
    if (caller.kind === 'refusal') return this.refuse(caller);
    this.#caller = caller;

    if (target.kind === 'me') {
      this.send.after(describeCaller(snapshot, caller, this.parts), ok);
      return undefined;
    }
    if (target.kind === 'model-list') return ok(modelList(snapshot, caller));
    if (target.kind === 'model-entry') {
      const model = resolveModel(snapshot, caller, target.name);
      return model.kind === 'refusal' ? this.refuse(model) : ok(modelEntry(snapshot, target.name));
    }

    if (!hasBody) return this.refuse(refuse(400, 'invalid_json', 'The body is empty; send a JSON object.'));
    const hopeless = checkBodyHeaders(snapshot, headers);
    if (hopeless) return this.refuse(hopeless);

    this.#phase = { name: 'authenticated', api: target.api, caller, headers };
    // Envoy's own limit on an upload would count the time in the queue too.
    this.#cancelTimer = this.parts.clock.after(snapshot.uploadLimitMs, () =>
      this.send.now(() => this.refuse(refuse(408, 'request_timeout', 'The request did not arrive in time.'))),
    );
    const note = { awaitedPicker: this.parts.requester.seed, ...this.note };
    // The query goes too: some engines take options from it.
    return { kind: 'send-body', set: { ':path': pathOf(headers) }, remove: headersToDrop(headers), note };
  }

  /** To queue a request is to leave this unanswered. `subset` holds the only addresses that it may go to. */
  onRequestBody(body: Buffer, subset?: readonly string[]): Step | undefined {
    const { api, caller, headers } = this.#expect('authenticated');
    this.#cancelTimer?.();
    this.#phase = { name: 'passing' };
    this.#trace = this.traceContext && this.parts.tracing?.follow(this.traceContext);
    this.#passage = new Passage(this.parts, {
      requestId: this.requestId,
      send: this.send,
      refuse: (refusal) => this.refuse(refusal),
      trace: this.#trace,
      traceContext: this.traceContext,
    });
    return this.#passage.begin({ api, caller, headers, body, subset });
  }

  /** Learns who served. The reply's body stays in Envoy, unless it is an engine's error. */
  onResponseHeaders(headers: HeaderMap, hasBody: boolean, upstream: Upstream): Step {
    const isSuccess = headers.get(':status') === '200' && hasBody;
    const served = this.#passage?.answered(upstream, isSuccess);
    // Envoy's own refusals pass here too, such as that of a body that outgrew the limit.
    if (!served) return { kind: 'pass-reply' };
    const { endpoint, set } = served;
    if (!upstream.hasAnswered) return { kind: 'pass-reply', set };
    const remove = replyHeadersToDrop(endpoint, headers);
    if (isSuccess) return { kind: 'pass-reply', set, remove };

    this.#phase = { name: 'engine-error', endpoint, headers };
    if (hasBody) return { kind: 'send-error', set, remove };
    const error = this.#engineError('');
    return { kind: 'pass-reply', body: error.body, set: { ...set, ...error.set }, remove };
  }

  onErrorBody(body: Buffer): Step {
    return { kind: 'replace-error', ...this.#engineError(body.toString('utf8', 0, maxErrorBytes)) };
  }

  /** The reply ended, the client left or the engine failed. These look alike here; the access log tells them apart. */
  onEnd(): void {
    this.#phase = { name: 'ended' };
    this.#cancelTimer?.();
    this.#passage?.end();
    this.#trace?.abandoned();
    // The stream's remains outlive several collections, and would take all this into the old generation with them.
    [this.#passage, this.#cancelTimer] = [undefined, undefined];
  }

  refuse(refusal: Refusal): Answer {
    const { status, error, retryAfterSeconds, headers } = refusal;
    this.#trace?.refused(refusal);
    return {
      kind: 'answer',
      status,
      json: errorReply(this.#errorShape, status, error),
      reason: error.code,
      headers: {
        ...headers,
        ...(status === 401 && { 'www-authenticate': 'Bearer' }),
        ...(retryAfterSeconds !== undefined && { 'retry-after': String(retryAfterSeconds) }),
      },
      note: this.note,
    };
  }

  #engineError(engineBody: string): { set: Headers; body: Buffer[] } {
    const { endpoint, headers } = this.#expect('engine-error');
    const normalised = normaliseEngineError(endpoint, Number(headers.get(':status')), engineBody);
    return {
      set: headersForError(normalised, headers),
      body: [Buffer.from(JSON.stringify(errorReply(this.#errorShape, normalised.status, normalised.error)))],
    };
  }

  #expect<Name extends Phase['name']>(name: Name): Extract<Phase, { name: Name }> {
    if (this.#phase.name !== name) throw new Error(`Envoy sent a message for phase ${name} in ${this.#phase.name}`);
    return this.#phase as Extract<Phase, { name: Name }>;
  }
}

function ok(json: object): Answer {
  return { kind: 'answer', status: 200, json, reason: 'ok' };
}
