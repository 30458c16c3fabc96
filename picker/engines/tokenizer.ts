import { createHash } from 'node:crypto';
import { z } from 'zod';
import { pathOfApi } from '../../common/apis.js';
import type { Clock } from '../../common/clock.js';
import { emptyPrefix, extend } from '../../common/kv/prefix-keys.js';
import type { Endpoint } from '../endpoints/endpoint.js';
import type { Fleet } from '../endpoints/fleet.js';
import type { Replica } from '../endpoints/replica.js';
import type { DecisionMetrics } from '../metrics/decision-metrics.js';
import { apiFields, isChatLike, promptFields } from '../openai/api-fields.js';
import { type BodyPolicy, engineBody } from '../openai/engine-body.js';
import type { InferenceRequest } from '../openai/request.js';
import type { Ticket } from '../scheduling/ticket.js';
import { callEngine } from './call.js';

interface Tokens {
  readonly promptTokens: number;
  readonly tokenKeys: readonly number[];
}

interface Prompt {
  readonly body: Buffer;
  readonly request: InferenceRequest;
  readonly salt: string | undefined;
  readonly policyFor: (endpoint: Endpoint) => BodyPolicy;
}

const maxBodyBytes = 4 * 2 ** 20;
const maxRemembered = 4096;

/** It is asked before the limits are, so a tenant that is over them could otherwise keep the engines tokenizing. */
const maxCalls = { inAll: 64, perTenant: 16 };

/** How long a route that a model's engine lacks is left alone. */
const restMs = 60_000;

const ids = z.custom<number[]>((value) => Array.isArray(value) && value.every((id) => typeof id === 'number'));
const reply = z.union([
  z.object({ tokens: ids }).transform(({ tokens }) => tokens),
  z.object({ token_ids: ids }).transform(({ token_ids }) => token_ids),
]);

/** With a prompt field of another API, the engine might count one prompt and serve the other. */
function isCountable({ api, members, sequences, hasMedia, bodyBytes, storage }: InferenceRequest): boolean {
  const { hasPrefix, prompt } = apiFields[api];
  const isOneText = hasPrefix && sequences === 1 && !hasMedia && storage?.previousId === undefined;
  return (
    isOneText && bodyBytes <= maxBodyBytes && members.every(({ key }) => prompt.includes(key) || !promptFields.has(key))
  );
}

/** Asks an engine for a prompt's tokens, where some replica's cache is known by them. A failure costs only precision. */
export class Tokenizer {
  /** Least recently used first. */
  readonly #remembered = new Map<string, Tokens>();
  readonly #restsUntilMs = new Map<string, number>();
  readonly #calls = new Set<Ticket>();
  #turn = 0;

  constructor(
    private readonly fleet: Fleet,
    private readonly metrics: DecisionMetrics,
    private readonly clock: Clock,
  ) {}

  /** Returns no promise for a request that it will not ask about. */
  tokensOf(ticket: Ticket, prompt: Prompt): Promise<Tokens | undefined> | undefined {
    const [{ body, request, salt = '' }, [model = '']] = [prompt, ticket.models];
    const replica = this.#replicaFor(model, request);
    if (!replica) return undefined;
    const key = createHash('sha256')
      .update(JSON.stringify([model, request.api, salt]))
      .update(body)
      .digest('base64');
    const known = this.#remembered.get(key);
    const isBusy =
      this.#calls.size >= maxCalls.inAll ||
      [...this.#calls].filter(({ tenant }) => tenant === ticket.tenant).length >= maxCalls.perTenant;
    const asked = known ?? (isBusy ? undefined : this.#ask(replica, ticket, prompt));
    return Promise.resolve(asked).then((tokens) => {
      this.metrics.tokenized(model, known ? 'remembered' : isBusy ? 'busy' : tokens ? 'asked' : 'failed');
      if (tokens) this.#remember(key, tokens);
      return tokens;
    });
  }

  #replicaFor(model: string, request: InferenceRequest): Replica | undefined {
    const { caches, snapshot } = this.fleet;
    if (caches.isEmpty || !snapshot.router.prefix.kv_events.enabled || !isCountable(request)) return undefined;
    const nowMs = this.clock.nowMs();
    if (nowMs < (this.#restsUntilMs.get(`${request.api} ${model}`) ?? 0)) return undefined;
    const able = this.fleet
      .replicasOf(model)
      .filter((one) => caches.of(one.endpoint.id) && one.healthAt(nowMs) === 'healthy');
    return able[this.#turn++ % able.length];
  }

  async #ask(
    replica: Replica,
    ticket: Ticket,
    { body, request, salt, policyFor }: Prompt,
  ): Promise<Tokens | undefined> {
    const [{ api }, policy] = [request, policyFor(replica.endpoint)];
    // SGLang answers 501 to a body that asks for a stream.
    const fields = { ...policy.fields, stream: null, stream_options: null };
    this.#calls.add(ticket);
    const { status, json } = await callEngine(replica, {
      path: isChatLike(api) ? '/tokenize' : `${pathOfApi(api)}/render`,
      requestId: ticket.requestId,
      body: engineBody(body, request, { ...policy, usage: 'as-asked', fields }),
      signal: AbortSignal.timeout(this.fleet.snapshot.router.prefix.kv_events.tokenize_timeout.ms),
    });
    this.#calls.delete(ticket);
    if ([403, 404, 405].includes(status) && ticket.adapter === undefined)
      this.#restsUntilMs.set(`${api} ${replica.endpoint.model}`, this.clock.nowMs() + restMs);
    const tokens = status === 200 ? reply.safeParse(json).data : undefined;
    return tokens && { promptTokens: tokens.length, tokenKeys: extend(emptyPrefix(ticket.adapter, salt), tokens).keys };
  }

  #remember(key: string, tokens: Tokens): void {
    this.#remembered.delete(key);
    this.#remembered.set(key, tokens);
    const [oldest] = this.#remembered.keys();
    if (this.#remembered.size > maxRemembered) this.#remembered.delete(oldest ?? '');
  }
}
