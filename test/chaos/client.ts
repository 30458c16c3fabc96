import { randomUUID } from 'node:crypto';
import { parseJson } from '../../common/json.js';
import { messageOf } from '../../common/errors.js';

export interface Key {
  readonly id: string;
  readonly key: string;
}

interface Order {
  readonly client: string;
  readonly envoy: string;
  readonly key: Key;
  readonly model: string;
  readonly tokens: number;
  readonly stream: boolean;
  /** The client hangs up after the first event. */
  readonly leaves?: boolean;
}

/** Prompts are token ids, which the gateway counts exactly. */
export const promptTokens = 10;

/** One request, as its client saw it. */
export class Call {
  /** It reaches the engine as `user-agent`, and so names a request whose id the client never learnt. */
  readonly tag = randomUUID();
  readonly sentAtMs = Date.now();
  readonly ended: Promise<void>;
  ending: 'open' | 'served' | 'left' | 'refused' | 'cut' | 'unanswered' = 'open';
  requestId: string | undefined;
  replica: string | undefined;
  status: number | undefined;
  /** The error's code, or how the connection failed. */
  cause: string | undefined;
  hasBegun = false;

  constructor(
    url: string,
    readonly order: Order,
    signal: AbortSignal,
  ) {
    this.ended = this.#send(url, signal).catch((error) => {
      this.ending = this.status === undefined ? 'unanswered' : 'cut';
      this.cause = messageOf(error.cause ?? error);
    });
  }

  toString(): string {
    const { client, envoy } = this.order;
    const facts = [this.ending, this.status, this.cause, this.replica, this.requestId].filter(Boolean).join(' ');
    return `${client} through ${envoy} at ${new Date(this.sentAtMs).toISOString()}: ${facts}`;
  }

  async #send(url: string, signal: AbortSignal): Promise<void> {
    const { key, model, tokens, stream, leaves } = this.order;
    const prompt = Array.from({ length: promptTokens }, (_, i) => tokens + i);
    const response = await fetch(`${url}/v1/completions`, {
      method: 'POST',
      headers: { authorization: `Bearer ${key.key}`, 'user-agent': this.tag },
      body: JSON.stringify({ model, prompt, stream, max_tokens: tokens }),
      signal,
    });
    this.status = response.status;
    this.requestId = response.headers.get('x-request-id') ?? undefined;
    this.replica = response.headers.get('x-llmgw-replica') ?? undefined;

    let text = '';
    for await (const piece of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
      text += piece;
      this.hasBegun = response.ok;
      if (leaves && response.ok) return void (this.ending = 'left');
    }
    if (!response.ok) return void ([this.ending, this.cause] = ['refused', parseJson(text)?.error?.code ?? text]);
    const isWhole = stream
      ? text.endsWith('data: [DONE]\n\n') && text.split('"text":').length - 1 === tokens
      : parseJson(text)?.usage?.completion_tokens === tokens;
    this.ending = isWhole ? 'served' : 'cut';
  }
}
