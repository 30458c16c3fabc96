import { randomUUID } from 'node:crypto';
import { Agent, request } from 'node:http';
import { StreamCheck, WholeCheck } from './reply-checks.js';

export interface Target {
  /** Taken in turn. */
  readonly urls: readonly string[];
  readonly model: string;
  readonly apiKey?: string;
}

export interface RequestShape {
  readonly promptBytes: number;
  readonly tokens: number;
  readonly isStreamed: boolean;
}

export type Outcome =
  { readonly kind: 'whole'; readonly firstByteMs: number } | { readonly kind: 'incomplete'; readonly problem: string };

/** Sends chat requests over keep-alive connections. It uses `node:http`, as `fetch` costs far more for each chunk. */
export class Client {
  // Engines close an idle connection after 5 s. Closing it first keeps a request from meeting that close.
  readonly #agent = new Agent({ keepAlive: true, timeout: 4000 });
  #sent = 0;
  #isClosed = false;

  constructor(private readonly target: Target) {}

  send(shape: RequestShape): Promise<Outcome> {
    const { urls, model, apiKey } = this.target;
    const url = `${urls[this.#sent++ % urls.length]}/v1/chat/completions`;
    const headers = { 'content-type': 'application/json', ...(apiKey && { authorization: `Bearer ${apiKey}` }) };
    const body = chatBody(model, shape);

    return new Promise((resolve) => {
      const fail = (problem: string): void => resolve({ kind: 'incomplete', problem });
      if (this.#isClosed) return fail('not sent, as time ran out');
      const sentMs = performance.now();
      const outgoing = request(url, { method: 'POST', agent: this.#agent, headers }, (reply) => {
        const check = shape.isStreamed ? new StreamCheck(shape.tokens) : new WholeCheck(shape.tokens);
        let firstByteMs: number | undefined;
        reply.on('data', (chunk: Buffer) => {
          firstByteMs ??= performance.now() - sentMs;
          check.read(chunk);
        });
        reply.on('error', ({ message }) => fail(message));
        reply.on('end', () => {
          const problem = reply.statusCode === 200 ? check.problem() : `status ${reply.statusCode}`;
          if (problem || firstByteMs === undefined) fail(problem ?? 'no body');
          else resolve({ kind: 'whole', firstByteMs });
        });
      });
      outgoing.on('error', ({ message }) => fail(message)).end(body);
    });
  }

  /** Requests in progress, and any later ones, end as incomplete. */
  close(): void {
    this.#isClosed = true;
    this.#agent.destroy();
  }
}

/** Each prompt opens differently, so that no contender gains from a cache that an earlier one filled. */
function chatBody(model: string, { promptBytes, tokens, isStreamed }: RequestShape): string {
  const content = randomUUID().padEnd(promptBytes, ' Say more about the tides.');
  return JSON.stringify({ model, messages: [{ role: 'user', content }], max_tokens: tokens, stream: isStreamed });
}
