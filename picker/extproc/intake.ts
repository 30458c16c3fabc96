// What the picker makes of a request before any replica is involved. Each step returns a refusal or its result.
import { unescape } from 'node:querystring';
import { crc32 } from 'node:zlib';
import { type Api, inferencePaths, servesApi } from '../../common/apis.js';
import { mePath, modelsPath } from '../../common/envoy-contract.js';
import { suggest } from '../../common/suggest.js';
import type { Caller } from '../access/caller.js';
import type { Rejection } from '../admission/dispatcher.js';
import type { Fleet } from '../endpoints/fleet.js';
import type { Model, Snapshot } from '../endpoints/snapshot.js';
import { takesAdapter } from '../openai/adapter-fields.js';
import { isChatLike } from '../openai/api-fields.js';
import { quoted, type Refusal, refuse } from '../openai/refusal.js';
import type { InferenceRequest } from '../openai/request.js';
import { holderOf } from '../openai/response-id.js';
import type { PrefixKey } from '../scheduling/prefix/blocks.js';
import { servesAlone } from '../scheduling/roles.js';
import type { Ticket } from '../scheduling/ticket.js';

export type Target =
  | { readonly kind: 'inference'; readonly api: Api }
  | { readonly kind: 'me' }
  | { readonly kind: 'model-list' }
  | { readonly kind: 'model-entry'; readonly name: string };

const apis = new Map<string, Api>(Object.entries(inferencePaths));

export function pathOf(headers: ReadonlyMap<string, string>): string {
  return (headers.get(':path') ?? '').split('?', 1)[0] ?? '';
}

/** Envoy has its own allowlist. This one holds behind an Envoy that was rendered by another version. */
export function targetOf(headers: ReadonlyMap<string, string>): Target | Refusal {
  const method = headers.get(':method');
  const path = pathOf(headers);
  const api = apis.get(path);
  if (method === 'POST' && api) return { kind: 'inference', api };
  const isRead = method === 'GET' || method === 'HEAD';
  if (isRead && path === mePath) return { kind: 'me' };
  if (isRead && `${path}/`.startsWith(`${modelsPath}/`)) {
    const name = unescape(path.slice(modelsPath.length + 1));
    return name === '' ? { kind: 'model-list' } : { kind: 'model-entry', name };
  }
  return refuse(404, 'unknown_url', 'Unknown path or method.');
}

/** Refuses what the headers alone show to be hopeless, before Envoy buffers the body. */
export function checkBodyHeaders(snapshot: Snapshot, headers: ReadonlyMap<string, string>): Refusal | undefined {
  const encoding = headers.get('content-encoding') ?? 'identity';
  if (encoding.toLowerCase() !== 'identity') {
    return refuse(400, 'compressed_body', `Send the body uncompressed, without Content-Encoding ${quoted(encoding)}.`);
  }
  return Number(headers.get('content-length')) > snapshot.maxBodyBytes ? tooLarge(snapshot) : undefined;
}

export function tooLarge({ maxBodyBytes }: Snapshot): Refusal {
  return refuse(413, 'body_too_large', `The request body is over the limit of ${maxBodyBytes} bytes.`);
}

export const lostResponse = refuse(
  404,
  'previous_response_not_found',
  'No replica that may serve this request holds the previous response; send the whole conversation.',
  'previous_response_id',
);

interface Asked {
  readonly requestId: string;
  readonly request: InferenceRequest;
  readonly caller: Caller;
  readonly model: Model;
  readonly headers: ReadonlyMap<string, string>;
}

export function checkRoute(model: Model, api: Api): Refusal | undefined {
  if (servesApi(model, api)) return undefined;
  return refuse(404, 'route_not_served', `${quoted(model.name)} is served only at ${model.routes?.join(', ')}.`);
}

/** The ticket names only the requested model, until the limits have said which others may serve. */
export function ticketFor(fleet: Fleet, { requestId, request, caller, model, headers }: Asked): Ticket | Refusal {
  const wrongRoute = checkRoute(model, request.api);
  if (wrongRoute) return wrongRoute;

  const { profiles, router } = fleet.snapshot;
  const profile = headers.get('x-llmgw-profile') || undefined;
  if (profile !== undefined && !profiles.has(profile)) {
    const advice = suggest(profile.slice(0, 256), [...profiles.keys()]);
    return refuse(400, 'unknown_profile', `Unknown routing profile ${quoted(profile)}; ${advice}`, 'x-llmgw-profile');
  }

  const [base, adapter] = model.base === undefined ? [model.name] : [model.base, model.name];
  // The header is only ever compared with the ids of this model's replicas. It never becomes an address.
  let pinnedReplica = headers.get('x-llmgw-replica') || undefined;
  if (pinnedReplica !== undefined && fleet.replica(pinnedReplica)?.endpoint.model !== base) {
    const message = `${quoted(model.name)} has no replica ${quoted(pinnedReplica)}.`;
    return refuse(400, 'unknown_replica', message, 'x-llmgw-replica');
  }

  const previousId = request.storage?.previousId;
  if (previousId !== undefined) {
    const replicas = [base, ...model.fallbacks, model.budgetFallback ?? ''].flatMap((name) => fleet.replicasOf(name));
    pinnedReplica = holderOf(
      previousId,
      caller.tenant,
      replicas.map(({ endpoint }) => endpoint.id),
    );
    if (pinnedReplica === undefined) return lostResponse;
  }

  const replicas = fleet.replicasOf(base);
  const isDivisible = isChatLike(request.api) && request.sequences === 1;
  if (adapter !== undefined && replicas.some(({ endpoint }) => !takesAdapter(endpoint, request.api)))
    return refuse(404, 'route_not_served', `This model's engine cannot apply an adapter on this route.`);
  if (
    model.disaggregation &&
    !isDivisible &&
    !replicas.some(servesAlone) &&
    replicas.some(({ endpoint }) => endpoint.role === 'decode')
  )
    return refuse(
      404,
      'route_not_served',
      'This model serves only chats and completions, of one prompt and one choice.',
    );

  const session = headers.get(router.prefix.session_affinity.header) || request.user;
  return {
    kind: 'ticket',
    requestId,
    band: caller.band,
    tenant: caller.tenant,
    models: [base],
    adapter,
    routingProfile: profile ?? caller.routingProfile,
    pinnedReplica,
    bodyBytes: request.bodyBytes,
    streamed: request.streamed,
    promptTokens: request.estimatedPromptTokens,
    sequences: request.sequences,
    maxOutputTokens: request.maxOutputTokens,
    isCapLoose: (request.maxOutputTokens !== undefined && !request.isCapped) || undefined,
    prefix: adapter === undefined ? request.prefix : within(adapter, request.prefix),
    isDivisible: isDivisible || undefined,
    session: session ? crc32(`${caller.tenant}\n${session}`) | 0 : undefined,
  };
}

/** An engine keeps a separate cache for each adapter. */
function within(adapter: string, { hashes, bytes }: PrefixKey): PrefixKey {
  const seed = crc32(adapter);
  return { hashes: hashes.map((hash) => hash ^ seed), bytes };
}

/** `models` are those that the request could have had. */
export function refusalFor({ reason }: Rejection, model: string, models: readonly string[], fleet: Fleet): Refusal {
  const isUnserved = reason === 'no_endpoint' || !fleet.hasServing(models);
  const sleeper = isUnserved ? fleet.sleeperAmong(models) : undefined;
  if (sleeper) {
    const seconds = Math.max(1, Math.ceil(sleeper.readyInMs / 1000));
    const outlook = sleeper.isGuess ? 'for the first time' : `and should be ready in about ${seconds} s`;
    return {
      ...refuse(503, 'model_starting', `The model ${quoted(model)} is starting ${outlook}.`),
      retryAfterSeconds: seconds,
    };
  }
  const busy = `The model ${quoted(model)} is busy`;
  switch (reason) {
    case 'no_endpoint':
      return {
        ...refuse(503, 'no_endpoint', `No engine for the model ${quoted(model)} is available.`),
        retryAfterSeconds: Math.ceil(fleet.snapshot.router.scrape_interval.ms / 1000),
      };
    case 'full':
      return { ...refuse(503, 'queue_full', `${busy}, and the queue is full.`), retryAfterSeconds: 5 };
    case 'displaced':
      return {
        ...refuse(503, 'queue_full', `${busy}, and another request took this one's place in the queue.`),
        retryAfterSeconds: 5,
      };
    case 'ttl':
      return refuse(504, 'queue_timeout', `${busy}, and the request waited too long.`);
  }
}
