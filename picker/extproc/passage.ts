import type { Api } from '../../common/apis.js';
import type { CancelTimer } from '../../common/clock.js';
import { maxQueueTtlMs } from '../../common/config/admission-schema.js';
import { largeBodyBytes, pickerReplyMs } from '../../common/envoy-contract.js';
import type { Caller } from '../access/caller.js';
import type { Grant } from '../access/limiter.js';
import { type Band, bandOf } from '../admission/policy.js';
import type { Answer, Assignment, Booking } from '../coordination/booking.js';
import type { Endpoint } from '../endpoints/endpoint.js';
import type { Replica } from '../endpoints/replica.js';
import type { Handover } from '../engines/prefill.js';
import { resolveModel } from '../openai/models.js';
import type { Job, Reading } from '../openai/reader.js';
import { type Refusal, refuse } from '../openai/refusal.js';
import { readRequest } from '../openai/request.js';
import { servesAlone } from '../scheduling/roles.js';
import type { Ticket } from '../scheduling/ticket.js';
import { contextIn, type TraceContext } from '../tracing/context.js';
import type { RequestTrace } from '../tracing/request-trace.js';
import type { Ending } from '../usage/ending.js';
import type { RequestNote } from '../usage/request-note.js';
import { type Headers, headersForClient } from './headers.js';
import { lostResponse, refusalFor, ticketFor } from './intake.js';
import { lastCheck } from './last-check.js';
import type { ExchangeParts } from './parts.js';
import { PrefillLeg } from './prefill-leg.js';
import { billFor, followRetries, type Granted, type Pending, policyFor, route } from './routing.js';
import type { Send, Step } from './step.js';

interface Owner {
  readonly requestId: string;
  readonly send: Send;
  readonly refuse: (refusal: Refusal) => Step;
  /** Absent unless the request is sampled. */
  readonly trace: RequestTrace | undefined;
  readonly traceContext: TraceContext | undefined;
}

interface Arrival {
  readonly api: Api;
  readonly caller: Caller;
  readonly headers: ReadonlyMap<string, string>;
  readonly body: Buffer;
  readonly subset: readonly string[] | undefined;
}

/** What Envoy says of its last attempt. */
export interface Upstream {
  readonly address: unknown;
  readonly attempts: unknown;
  /** Otherwise the reply is Envoy's own. */
  readonly hasAnswered: boolean;
}

const prefillFailure: Refusal = {
  ...refuse(503, 'prefill_failed', 'The replica that was to read the prompt has failed.'),
  retryAfterSeconds: 1,
};

const decodeVerdictMs = 2000;

/** Most decisions come sooner than this, which saves a message. It is far below the time that Envoy waits unasked. */
const promptDecisionMs = 250;

/**
 * A request's way from its body to a replica: limits, the queue and the decision. It keeps the body no longer than that.
 *
 * On the usual path no object begins with a spread and then adds a key: Node 20 would make a new hidden class each time.
 */
export class Passage {
  note: RequestNote = {};
  #band: Band | undefined;
  #withdrawRead: (() => void) | undefined;
  #booking: Booking | undefined;
  #sent:
    | {
        readonly dispatch: Assignment;
        readonly grant: Grant;
        readonly streamed: boolean;
        readonly prefilledBy: string | undefined;
      }
    | undefined;
  /** While another replica prefills. */
  #prefill: PrefillLeg | undefined;
  #hasAskedAgain = false;
  #isAnswered = false;
  #cancelTimer: CancelTimer | undefined;
  #hasEnded = false;

  constructor(
    private readonly parts: ExchangeParts,
    private readonly owner: Owner,
  ) {}

  /** Whether it would go on without the picker. */
  get isOnItsWay(): boolean {
    return this.#sent !== undefined && this.#prefill === undefined;
  }

  begin(arrival: Arrival): Step | undefined {
    const [{ fleet, largeBodies }, { requestId, trace, send }] = [this.parts, this.owner];
    const { api, caller, body } = arrival;
    trace?.admit(requestId);
    this.note = { key: caller.keyName, keyId: caller.keyId };
    const { media_hosts, forward_fields } = fleet.snapshot.router;
    const job: Job = [api, body, { media_hosts, forward_fields }, caller.cacheSalt];
    if (body.length <= largeBodyBytes) return this.#admit(arrival, { body, request: readRequest(...job) });
    // The other half is for the body's way here, its reading and the steps up to the queue.
    const patienceMs = pickerReplyMs(fleet.snapshot.maxBodyBytes) / 2;
    const { reading, withdraw } = largeBodies.read(caller.tenant, job, patienceMs);
    this.#withdrawRead = withdraw;
    send.after(reading, (read) => {
      this.#withdrawRead = undefined;
      return this.#admit(arrival, read);
    });
    return undefined;
  }

  /** Undefined unless the request was sent on. */
  answered(upstream: Upstream, isSuccess: boolean): { endpoint: Endpoint; set: Headers } | undefined {
    this.#isAnswered = true;
    if (!this.#sent || !this.#booking) return undefined;
    const { dispatch, grant, streamed, prefilledBy } = this.#sent;
    if (upstream.hasAnswered) this.parts.accounting.answered(this.owner.requestId);
    // The client's next request may arrive before this stream's end does.
    if (!streamed) this.parts.limiter.served(this.owner.requestId);
    const { endpoint } = followRetries(dispatch, this.#booking, upstream);
    if (!isSuccess) this.#booking.notServed();
    return {
      endpoint,
      set: Object.assign(
        headersForClient(endpoint, this.note, dispatch.cacheDecision),
        prefilledBy && { 'x-llmgw-prefill-replica': prefilledBy },
        grant.headers,
      ),
    };
  }

  end(): void {
    if (this.#band && this.#booking?.isWaiting) this.parts.metrics.clientLeft(this.#band.name);
    this.#hasEnded = true;
    this.#withdrawRead?.();
    this.#prefill?.stop();
    // An answer before the decode is Envoy's own, and the client has not left.
    if (!this.#sent && !this.#isAnswered) this.#prefill?.settleAlone(this.note);
    this.parts.limiter.ended(this.owner.requestId);
    this.#cancelTimer?.();
    if (!this.#sent && this.#prefill) this.#booking?.prefilled('cancelled');
    if (this.#sent) this.#booking?.end();
    else this.#booking?.cancel();
  }

  #admit({ api, caller, headers, subset }: Arrival, { body, request }: Reading): Step | undefined {
    const [{ fleet }, { requestId, trace }] = [this.parts, this.owner];
    if (request.kind === 'refusal') return this.#refuse(request);
    const model = resolveModel(fleet.snapshot, caller, request.model);
    if (model.kind === 'refusal') return this.#refuse(model);
    const band = (this.#band = bandOf(fleet.snapshot.admission, caller.band));
    this.note = { key: caller.keyName, keyId: caller.keyId, model: model.name, band: band.name };
    trace?.describe(this.note);
    const ticket = ticketFor(fleet, { requestId, caller, model, headers, request });
    if (ticket.kind === 'refusal') return this.#refuse(ticket);

    this.#tokenize({ subset, ...ticket }, { api, caller, model, request, headers, body, band });
    return undefined;
  }

  /** The engine's count replaces the estimate, in the limits too. */
  #tokenize(ticket: Ticket, pending: Pending): void {
    const [{ fleet, tokenizer }, { body, request, caller }] = [this.parts, pending];
    const asked = tokenizer.tokensOf(ticket, {
      body,
      request,
      salt: caller.cacheSalt,
      policyFor: (one) => policyFor(one, fleet.snapshot, pending),
    });
    if (!asked) {
      this.#reserve(ticket, pending);
      return;
    }
    this.owner.trace?.step('tokenize');
    this.owner.send.after(asked, (tokens) => {
      const estimatedPromptTokens = tokens?.promptTokens ?? ticket.promptTokens;
      this.#reserve({ ...ticket, ...tokens }, { ...pending, request: { ...request, estimatedPromptTokens } });
      return undefined;
    });
  }

  /** If the client leaves while the counters are asked, what they reserve is given back. */
  #reserve(ticket: Ticket, pending: Pending): void {
    const [{ fleet, limiter }, { requestId, send }] = [this.parts, this.owner];
    this.owner.trace?.step('limits');
    const reserved = limiter.reserve(requestId, fleet.snapshot, pending).finally(() => {
      if (this.#hasEnded) limiter.ended(requestId);
    });
    send.after(reserved, (grant) => {
      if (grant.kind === 'refusal') return this.#refuse(grant);
      const booked = ticket.adapter === undefined ? { ...ticket, models: grant.models } : ticket;
      const holder = pending.request.storage?.previousId && fleet.replica(ticket.pinnedReplica ?? '');
      if (holder && !booked.models.includes(holder.endpoint.model)) return this.#refuse(lostResponse);
      this.#book(booked, { grant, ...pending });
      if (this.#booking?.isWaiting || this.#prefill) this.#askForPatience(booked, pending.band);
      return undefined;
    });
  }

  /** Asks the model's coordinator for a decision. */
  #book(ticket: Ticket, granted: Granted): void {
    const [{ requester, clock, metrics }, { send }] = [this.parts, this.owner];
    const [askedAtMs, { model, band }] = [clock.nowMs(), granted];
    this.owner.trace?.queue(ticket);
    this.#booking = requester.book(ticket, (decision) =>
      send.now(() => {
        const queueMs = clock.nowMs() - askedAtMs;
        metrics.decided({ model: model.name, band: band.name, promptTokens: ticket.promptTokens }, decision, queueMs);
        Object.assign(this.note, { queueMs: Math.round(queueMs) });
        return this.#onDecision(decision, ticket, granted);
      }),
    );
  }

  /** Envoy takes this only once for each request, so it allows for a second place in the queue and for both prefills. */
  #askForPatience({ models }: Ticket, { ttlMs }: Band): void {
    const { fleet, clock } = this.parts;
    const prefillMs = Math.max(
      0,
      ...models.map((name) => fleet.snapshot.models.get(name)?.disaggregation?.prefillLimitMs ?? 0),
    );
    const limitMs = Math.min(maxQueueTtlMs, prefillMs > 0 ? 2 * (ttlMs + prefillMs) : ttlMs);
    this.#cancelTimer = clock.after(promptDecisionMs, () =>
      this.owner.send.now(() => ({ kind: 'keep-waiting', limitMs })),
    );
  }

  #onDecision(decision: Answer, ticket: Ticket, granted: Granted): Step | undefined {
    if (decision.kind === 'rejection')
      return this.#refuse(refusalFor(decision, granted.model.name, ticket.models, this.parts.fleet));
    this.owner.trace?.schedule(decision);
    const refusal = lastCheck(this.parts, granted, decision.replicas[0].endpoint);
    if (refusal) return this.#refuse(refusal);
    if (!decision.prefill) return this.#dispatch(decision, granted);

    this.#prefillOn(decision.prefill, decision, ticket, granted);
    return undefined;
  }

  /** If the prefill fails in time, the decode serves alone, or if it cannot, the request is decided once more. */
  #prefillOn(replica: Replica, decision: Assignment, ticket: Ticket, granted: Granted): void {
    const { requestId, send, trace, traceContext = contextIn((name) => granted.headers.get(name)) } = this.owner;
    const leg = new PrefillLeg(this.parts, { requestId, replica, decision, granted, trace, traceContext });
    const isOptional = servesAlone(decision.replicas[0]);
    this.#prefill = leg;
    send.after(leg.handover, (found) => found && this.#dispatch(decision, granted, found));
    send.after(leg.result, ({ ending, hasHandedOver }) => {
      this.#prefill = undefined;
      this.#booking?.prefilled(ending);
      if (hasHandedOver) return this.#afterHandover(ending);
      if (isOptional) return this.#dispatch(decision, granted);
      if (this.#hasAskedAgain) return this.#refuse(prefillFailure);
      this.#hasAskedAgain = true;
      this.#booking?.cancel();
      this.#book(ticket, granted);
      return undefined;
    });
  }

  /** The decode has been sent, and would wait minutes for a prefill that has failed. If the request is bad, it soon says why itself. */
  #afterHandover(ending: Ending): Step | undefined {
    if (ending === 'completed') return undefined;
    if (ending !== 'rejected') return this.#refuse(prefillFailure);
    this.#cancelTimer = this.parts.clock.after(decodeVerdictMs, () =>
      this.owner.send.now(() => (this.#isAnswered ? undefined : this.#refuse(prefillFailure))),
    );
    return undefined;
  }

  #dispatch(decision: Assignment, granted: Granted, handover?: Handover): Step {
    const [{ fleet, requester, accounting }, { grant, request }] = [this.parts, granted];
    // Its closure would keep the body alive for as long as the stream runs.
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    const bill = billFor(fleet.snapshot, granted, decision, {
      isPrefilled: handover && true,
      admittedBy: grant.limitsTokens ? requester.seed : undefined,
    });
    const billing = { bill, prefillCachedTokens: handover?.cachedTokens, charge: decision.charge };
    const replicas = decision.replicas.map(({ endpoint: { id, pool, url, engine }, address = '' }) => ({
      id,
      pool,
      address,
      url,
      engine,
    }));
    const dispatch = { replicas, ...billing };
    const note = { dispatch, ...this.note, model: bill.servedModel };
    const step = route(fleet.snapshot, granted, { dispatch: decision, note, handover: handover?.fields });
    const prefilledBy = handover && decision.prefill?.endpoint.id;
    [this.#sent, this.note] = [{ dispatch: decision, grant, streamed: request.streamed, prefilledBy }, note];
    const { id, pool } = decision.replicas[0].endpoint;
    accounting.dispatched(this.owner.requestId, billing, { replica: id, pool, queue_ms: note.queueMs });
    this.owner.trace?.end();
    return step;
  }

  #refuse(refusal: Refusal): Step {
    this.#cancelTimer?.();
    return this.owner.refuse(refusal);
  }
}
