// The picker calls the replica that prefills, and Envoy the one that decodes.
import { randomInt } from 'node:crypto';
import type { JsonObject } from '@bufbuild/protobuf';
import { z } from 'zod';
import { addressOfUrl } from '../../common/address.js';
import { pathOfApi } from '../../common/apis.js';
import type { Replica } from '../endpoints/replica.js';
import { type BodyPolicy, engineBody } from '../openai/engine-body.js';
import type { InferenceRequest } from '../openai/request.js';
import type { TraceContext } from '../tracing/context.js';
import type { Ending } from '../usage/ending.js';
import { endingOfError } from '../usage/report.js';
import { callEngine, type EngineReply } from './call.js';

interface Job {
  readonly requestId: string;
  readonly traceContext: TraceContext | undefined;
  readonly body: Buffer;
  readonly request: InferenceRequest;
  readonly policy: BodyPolicy;
  readonly limitMs: number;
  readonly signal: AbortSignal;
}

export interface Handover {
  /** For the decode's body. */
  readonly fields: JsonObject;
  readonly cachedTokens?: number;
}

interface Prefill {
  /** Resolves when the decode may be sent, or with nothing if the prefill has failed before that. */
  readonly handover: Promise<Handover | undefined>;
  readonly ending: Promise<Ending>;
}

export function startPrefill(replica: Replica, job: Job): Prefill {
  return replica.endpoint.engine === 'sglang' ? concurrently(replica, job) : firstAlone(replica, job);
}

const vllmReply = z.object({
  kv_transfer_params: z.custom<JsonObject>((value) => typeof value === 'object' && value !== null),
  usage: z
    .object({ prompt_tokens_details: z.object({ cached_tokens: z.int().min(0).max(1e9) }) })
    .optional()
    .catch(undefined),
});

/** vLLM prefills for one token, and its reply says where the cache waits. */
function firstAlone(replica: Replica, job: Job): Prefill {
  const remote = { remote_engine_id: null, remote_block_ids: null, remote_host: null, remote_port: null };
  const done = send(replica, job, {
    stream: false,
    stream_options: null,
    max_tokens: 1,
    max_completion_tokens: null,
    min_tokens: null,
    kv_transfer_params: { do_remote_decode: true, do_remote_prefill: false, ...remote },
  });
  const handover = done.then(({ status, json }) => {
    const reply = status === 200 ? vllmReply.safeParse(json).data : undefined;
    const cachedTokens = reply?.usage?.prompt_tokens_details.cached_tokens ?? 0;
    return reply && { fields: { kv_transfer_params: reply.kv_transfer_params }, cachedTokens };
  });
  return { handover, ending: done.then(({ ending }) => ending) };
}

/** SGLang's two get the same request at once, and meet in a numbered room. */
function concurrently(replica: Replica, job: Job): Prefill {
  const fields = {
    bootstrap_host: addressOfUrl(`http://${replica.address ?? ''}`).host,
    bootstrap_port: replica.endpoint.bootstrapPort,
    bootstrap_room: randomInt(2 ** 48 - 1),
  };
  let settle: (handover?: Handover) => void = () => undefined;
  const handover = new Promise<Handover | undefined>((resolve) => (settle = resolve));
  // In a stream, a failure would come under the status 200.
  const done = send(replica, job, { ...fields, stream: false, stream_options: null }, () => settle({ fields }));
  return { handover, ending: done.then(({ ending }) => ending).finally(settle) };
}

function send(
  replica: Replica,
  job: Job,
  fields: JsonObject,
  onConnected?: () => void,
): Promise<EngineReply & { ending: Ending }> {
  const { requestId, traceContext, request, policy, signal: caller } = job;
  const body = engineBody(job.body, request, { ...policy, usage: 'as-asked', fields: { ...policy.fields, ...fields } });
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(), job.limitMs);
  const signal = AbortSignal.any([caller, limit.signal]);
  const endingOf = (status: number): Ending => {
    clearTimeout(timer);
    // The name of a model or an adapter is wrong on this replica.
    if (status === 404) return 'engine_error';
    if (status !== 0) return status === 200 ? 'completed' : endingOfError(status);
    return caller.aborted ? 'cancelled' : limit.signal.aborted ? 'engine_silent' : 'engine_broke';
  };
  const call = { path: pathOfApi(request.api), requestId, traceContext, body, signal, onConnected };
  return callEngine(replica, call).then((reply) => ({ ...reply, ending: endingOf(reply.status) }));
}
