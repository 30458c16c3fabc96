import { type IncomingMessage, request } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { z } from 'zod';
import { formatAddress } from '../../common/address.js';
import { pathOfApi } from '../../common/apis.js';
import { readEngineLoad } from '../../common/engines/engine-load.js';
import { metricNamesOf } from '../../common/engines/metric-names.js';
import { readModelList } from '../../common/engines/model-list.js';
import { engineOf, traits } from '../../common/engines/traits.js';
import { parseJson } from '../../common/json.js';
import type { Spec } from '../engines/adapter.js';

const limitMs = 5000;

const leastWork = {
  completions: { prompt: 'Hi', max_tokens: 1 },
  embeddings: { input: 'Hi' },
  rerank: { query: 'Hi', documents: ['Hi'] },
};

const sglangModelInfo = z.object({ is_generation: z.boolean(), architectures: z.array(z.string()).catch([]) });

export interface Sample {
  /** Running and waiting. */
  readonly requests: number;
  /** A number that changes while it works, or else whether it says that it is well. */
  readonly sign: number | boolean;
}

/** Questions to the leader of a replica. None of them rejects. */
export class EngineProbe {
  /** Why it was last found not to be ready. */
  lastAnswer = 'it was not asked';

  constructor(
    private readonly spec: Spec,
    private readonly signal: AbortSignal,
  ) {}

  /** Undefined until it is healthy and lists the model. */
  async readiness(): Promise<{ contextTokens: number } | undefined> {
    const health = await this.#call('/health');
    const { status, text } = health.status === 200 ? await this.#call('/v1/models') : health;
    const listed = readModelList(text).find(({ id }) => id === this.spec.model);
    const path = health.status === 200 ? '/v1/models' : '/health';
    this.lastAnswer = status === 200 ? `${path} does not list it` : `${path} gave ${status || 'no answer'}`;
    return listed && { contextTokens: listed.contextTokens ?? 0 };
  }

  async sample(): Promise<Sample> {
    const names = metricNamesOf(traits[engineOf(this.spec.launch)].speaks);
    const { running = 0, waiting = 0, progress } = readEngineLoad((await this.#call('/metrics')).text, names).load;
    return { requests: Math.round(running + waiting), sign: progress ?? (await this.#call('/health')).status === 200 };
  }

  /** Whether it does the least piece of work. A model that refuses every kind has at least answered. */
  async tryWork(withinMs: number): Promise<boolean> {
    const kinds = await this.#kindsOfWork(withinMs);
    for (const api of kinds) {
      const { status } = await this.#call(pathOfApi(api), { model: this.spec.model, ...leastWork[api] }, withinMs);
      const isRefusal = (status >= 400 && status < 500) || status === 501;
      if (!isRefusal) return status === 200;
    }
    return kinds.length > 0;
  }

  /** SGLang refuses no kind, and a reranker of its dies if another kind shares a batch with a rerank. */
  async #kindsOfWork(withinMs: number): Promise<readonly (keyof typeof leastWork)[]> {
    const usual = ['completions', 'embeddings'] as const;
    if (engineOf(this.spec.launch) !== 'sglang') return usual;
    const { status, text } = await this.#call('/model_info', undefined, withinMs);
    if (status === 404) return usual;
    const info = sglangModelInfo.safeParse(parseJson(text)).data;
    if (!info) return [];
    if (info.is_generation) return usual;
    return info.architectures.some((name) => name.endsWith('ForSequenceClassification')) ? ['rerank'] : ['embeddings'];
  }

  /** The status is 0 if there was no answer. */
  async #call(path: string, json?: object, withinMs = limitMs): Promise<{ status: number; text: string }> {
    const { address, httpPort, apiKey } = this.spec;
    const call = request(`http://${formatAddress({ host: address, port: httpPort })}${path}`, {
      method: json ? 'POST' : 'GET',
      headers: { authorization: `Bearer ${apiKey}`, ...(json && { 'content-type': 'application/json' }) },
      agent: false,
      signal: this.signal,
    });
    const timer = setTimeout(() => call.destroy(new Error('no answer')), withinMs);
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        call
          .on('response', resolve)
          .on('error', reject)
          .end(json && JSON.stringify(json));
      });
      return { status: response.statusCode ?? 0, text: await readText(response) };
    } catch {
      return { status: 0, text: '' };
    } finally {
      clearTimeout(timer);
    }
  }
}
