import { type IncomingMessage, request } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import { formatAddress } from '../../common/address.js';
import { readEngineLoad } from '../../common/engines/engine-load.js';
import { metricNamesOf } from '../../common/engines/metric-names.js';
import { readModelList } from '../../common/engines/model-list.js';
import { engineOf, traits } from '../../common/engines/traits.js';
import type { Spec } from '../engines/adapter.js';

const limitMs = 5000;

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

  /** Whether it does the least piece of work. A model that refuses both kinds has at least answered. */
  async tryWork(withinMs: number): Promise<boolean> {
    const { model } = this.spec;
    const isRefusal = (status: number): boolean => (status >= 400 && status < 500) || status === 501;
    const { status } = await this.#call('/v1/completions', { model, prompt: 'Hi', max_tokens: 1 }, withinMs);
    if (!isRefusal(status)) return status === 200;
    const second = await this.#call('/v1/embeddings', { model, input: 'Hi' }, withinMs);
    return second.status === 200 || isRefusal(second.status);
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
