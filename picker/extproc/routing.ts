// Turns a decision into what Envoy must do, and Envoy's report of it back into the picker's state.
import type { JsonObject } from '@bufbuild/protobuf';
import type { Purchase } from '../access/claim.js';
import type { Grant } from '../access/limiter.js';
import type { Band } from '../admission/policy.js';
import type { Assignment, Booking } from '../coordination/booking.js';
import type { Endpoint } from '../endpoints/endpoint.js';
import type { Replica } from '../endpoints/replica.js';
import type { Snapshot } from '../endpoints/snapshot.js';
import { adapterFields, servedName } from '../openai/adapter-fields.js';
import { isChatLike } from '../openai/api-fields.js';
import { type BodyPolicy, editedBody } from '../openai/engine-body.js';
import { providerFields } from '../openai/provider-fields.js';
import type { InferenceRequest } from '../openai/request.js';
import { newResponseId } from '../openai/response-id.js';
import type { Bill, RequestNote } from '../usage/request-note.js';
import { headersForEngine } from './headers.js';
import type { Route } from './step.js';

/** A request that has been read, and has yet to be sent on. */
export interface Pending extends Purchase {
  readonly headers: ReadonlyMap<string, string>;
  readonly body: Buffer;
  readonly request: InferenceRequest;
  readonly band: Band;
}

export type Granted = Pending & { readonly grant: Grant };

interface Decided {
  readonly dispatch: Assignment;
  readonly note: RequestNote;
  /** What a decode replica needs to find the prefill. */
  readonly handover: JsonObject | undefined;
}

export function route(snapshot: Snapshot, pending: Pending, { dispatch, note, handover }: Decided): Route {
  const { api, body, request, caller } = pending;
  const [first] = dispatch.replicas;
  const { endpoint } = first;
  const policy = policyFor(endpoint, snapshot, pending);
  // Its id names the replica, so after a retry no follow-up would find it.
  const isKept = request.storage?.isStored && (endpoint.engine === 'vllm' || endpoint.engine === 'sglang');
  const replicas = isKept ? ([first] as const) : dispatch.replicas;
  const fields = {
    request_id: isKept ? newResponseId(caller.tenant, endpoint.id, request.estimatedPromptTokens) : undefined,
    ...policy.fields,
    ...handover,
  };
  return {
    kind: 'route',
    api,
    original: body,
    set: headersForEngine(replicas, request, enginePriority(endpoint, pending.band, snapshot)),
    body: editedBody(body, request, { ...policy, fields }),
    addresses: replicas.map(({ address = '' }) => address),
    name: `${endpoint.engine === 'provider' ? 'provider-' : ''}${request.streamed ? 'streamed' : 'whole'}`,
    withholdsUsage: policy.usage !== 'as-asked' && isChatLike(api) && !request.wantsUsage,
    firstTokenNotice: dispatch.firstTokenNotice,
    note,
  };
}

export function policyFor(
  endpoint: Endpoint,
  snapshot: Snapshot,
  { request, caller, model, band }: Pending,
): BodyPolicy {
  const { inject_usage, continuous_usage, forward_fields } = snapshot.router;
  const adapter = model.base === undefined ? undefined : model.name;
  const servedModel = servedName(endpoint, adapter);
  if (endpoint.engine === 'provider') {
    const { forwardFields = [] } = endpoint;
    const fields = providerFields(request, forwardFields);
    return { servedModel, usage: inject_usage ? 'final' : 'as-asked', forwardFields, fields };
  }
  return {
    servedModel,
    usage: !inject_usage ? 'as-asked' : continuous_usage ? 'continuous' : 'final',
    forwardFields: forward_fields,
    fields: {
      priority: enginePriority(endpoint, band, snapshot),
      cache_salt: caller.cacheSalt,
      ...adapterFields(endpoint, adapter),
    },
  };
}

export function billFor(
  { models }: Snapshot,
  { api, caller, model, request, band, grant: { epochMs, isHeld } }: Granted,
  { replicas, cacheDecision }: Assignment,
  { isPrefilled, admittedBy }: Pick<Bill, 'isPrefilled' | 'admittedBy'>,
): Bill {
  const served = (model.base === undefined && models.get(replicas[0].endpoint.model)) || model;
  return {
    epochMs,
    scopeIds: [caller.keyId, ...caller.levels.slice(1).map(({ id }) => id)],
    api,
    model: model.name,
    servedModel: served.name,
    band: band.name,
    cacheDecision,
    price: served.price,
    promptTokens: request.estimatedPromptTokens,
    batch: request.batch,
    llamaCppBatch: request.llamaCppBatch,
    isHeld,
    admittedBy,
    isStreamed: request.streamed,
    isPrefilled,
  };
}

/** SGLang serves the highest number first. vLLM serves the lowest, and gives 0 to a request without one. */
function enginePriority({ takesPriority, engine }: Endpoint, band: Band, { admission }: Snapshot): number | undefined {
  if (!takesPriority) return undefined;
  if (engine === 'sglang') return band.priority;
  return Math.max(band.priority, ...[...admission.bands.values()].map(({ priority }) => priority)) - band.priority;
}

/** Moves the booking to the replica that Envoy ended up on, and blames those that failed before it. */
export function followRetries(
  { replicas }: Assignment,
  booking: Booking,
  upstream: { readonly address: unknown; readonly attempts: unknown },
): Replica {
  const index = replicas.findIndex(({ address }) => address === upstream.address);
  const served = replicas[index] ?? replicas[0];
  // Envoy skips an address that it does not know without counting an attempt, and then no one is to blame.
  const failed = index + 1 === upstream.attempts ? replicas.slice(0, index) : [];
  if (index > 0) booking.retried(served, failed);
  return served;
}
