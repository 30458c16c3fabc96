// Turns a decision into what Envoy must do, and Envoy's report of it back into the picker's state.
import type { JsonObject } from '@bufbuild/protobuf';
import { destination, pickerNamespace, type RouteName } from '../../common/envoy-contract.js';
import type { ProcessingResponse } from '../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import type { Purchase } from '../access/claim.js';
import type { Grant } from '../access/limiter.js';
import type { Band } from '../admission/policy.js';
import type { Assignment, Booking } from '../coordination/booking.js';
import type { Replica } from '../endpoints/replica.js';
import type { Endpoint } from '../endpoints/endpoint.js';
import type { Snapshot } from '../endpoints/snapshot.js';
import { engineBody } from '../openai/engine-body.js';
import type { InferenceRequest } from '../openai/request.js';
import { type Bill, encodeNote, type RequestNote } from '../usage/request-note.js';
import { headersForEngine } from './headers.js';
import { routeRequest } from './replies.js';

interface Routed {
  readonly body: Buffer;
  readonly request: InferenceRequest;
  readonly band: Band;
  readonly cacheSalt: string | undefined;
  readonly dispatch: Assignment;
  readonly note: RequestNote;
}

export function route(
  snapshot: Snapshot,
  { body, request, band, cacheSalt, dispatch, note }: Routed,
): ProcessingResponse {
  const { inject_usage, continuous_usage, forward_fields } = snapshot.router;
  const { endpoint } = dispatch.replicas[0];
  const changes = {
    set: headersForEngine(dispatch, request.streamed),
    body: engineBody(body, request, {
      servedModel: endpoint.servedModel,
      usage: !inject_usage ? 'as-asked' : continuous_usage ? 'continuous' : 'final',
      forwardFields: forward_fields,
      priority: enginePriority(endpoint, band, snapshot),
      cacheSalt,
    }),
  };
  return routeRequest(changes, {
    [destination.namespace]: { [destination.key]: dispatch.replicas.map(({ address }) => address).join(',') },
    [pickerNamespace]: {
      route: (request.streamed ? 'streamed' : 'whole') satisfies RouteName,
      withhold_usage: inject_usage && !request.wantsUsage,
      ...(dispatch.firstTokenNotice !== undefined && { report_first_token: dispatch.firstTokenNotice }),
      note: encodeNote(note),
    },
  });
}

export function billFor(
  { models }: Snapshot,
  { api, caller, model, request, band }: Purchase & { readonly band: Band },
  { epochMs, isHeld }: Grant,
  { replicas, cacheDecision }: Assignment,
): Bill {
  const served = models.get(replicas[0].endpoint.model) ?? model;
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
    isHeld,
  };
}

/** SGLang serves the highest number first. vLLM serves the lowest, and gives 0 to a request without one. */
function enginePriority({ takesPriority, engine }: Endpoint, band: Band, { admission }: Snapshot): number | undefined {
  if (!takesPriority) return undefined;
  if (engine === 'sglang') return band.priority;
  return Math.max(band.priority, ...[...admission.bands.values()].map(({ priority }) => priority)) - band.priority;
}

/** Moves the booking to the replica that Envoy ended up on, and blames those that failed before it. */
export function followRetries({ replicas }: Assignment, booking: Booking, attributes: JsonObject): Replica {
  const index = replicas.findIndex(({ address }) => address === attributes['upstream.address']);
  const served = replicas[index] ?? replicas[0];
  // Envoy skips an address that it does not know without counting an attempt, and then no one is to blame.
  const failed = index + 1 === attributes['upstream.request_attempt_count'] ? replicas.slice(0, index) : [];
  if (index > 0) booking.retried(served, failed);
  return served;
}
