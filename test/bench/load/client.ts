import { randomUUID } from 'node:crypto';
import { Agent, request } from 'node:http';
import { problemWith } from './reply-checks.js';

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
  /** Inline, beside the prompt. */
  readonly imageBytes?: number;
  /** In place of a chat. The prompt is divided between the inputs. */
  readonly embeddings?: { readonly inputs: number; readonly dimensions: number };
}

export type Outcome =
  | { readonly kind: 'whole'; readonly firstByteMs: number; readonly gapsMs: readonly number[] }
  | { readonly kind: 'incomplete'; readonly problem: string };

/** Sends requests over keep-alive connections. It uses `node:http`, as `fetch` costs far more for each chunk. */
export class Client {
  // Engines close an idle connection after 5 s. Closing it first keeps a request from meeting that close.
  readonly #agent = new Agent({ keepAlive: true, timeout: 4000 });
  #sent = 0;
  #isClosed = false;

  constructor(private readonly target: Target) {}

  bodyOf(shape: RequestShape): Buffer {
    return Buffer.from(JSON.stringify({ model: this.target.model, ...fieldsOf(shape) }));
  }

  send(shape: RequestShape, body = this.bodyOf(shape)): Promise<Outcome> {
    const { urls, apiKey } = this.target;
    const url = `${urls[this.#sent++ % urls.length]}/v1/${shape.embeddings ? 'embeddings' : 'chat/completions'}`;
    const headers = { 'content-type': 'application/json', ...(apiKey && { authorization: `Bearer ${apiKey}` }) };

    return new Promise((resolve) => {
      const fail = (problem: string): void => resolve({ kind: 'incomplete', problem });
      if (this.#isClosed) return fail('not sent, as time ran out');
      const sentMs = performance.now();
      const outgoing = request(url, { method: 'POST', agent: this.#agent, headers }, (reply) => {
        const [chunks, timesMs]: [Buffer[], number[]] = [[], []];
        reply.on('data', (chunk: Buffer) => {
          timesMs.push(performance.now() - sentMs);
          chunks.push(chunk);
        });
        reply.on('error', ({ message }) => fail(message));
        reply.on('end', () => {
          if (reply.statusCode !== 200) return fail(`status ${reply.statusCode}`);
          const problem = problemWith(Buffer.concat(chunks).toString('latin1'), shape);
          const gapsMs = timesMs.slice(1).map((timeMs, i) => timeMs - (timesMs[i] ?? NaN));
          if (problem) fail(problem);
          else resolve({ kind: 'whole', firstByteMs: timesMs[0] ?? NaN, gapsMs });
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
function fieldsOf({ promptBytes, tokens, isStreamed, imageBytes, embeddings }: RequestShape): object {
  const text = (bytes: number): string => randomUUID().padEnd(bytes, ' Say more about the tides.');
  if (!embeddings) {
    const image = imageBytes && {
      type: 'image_url',
      image_url: { url: 'data:image/png;base64,'.padEnd(imageBytes, 'iVBORw0K') },
    };
    const content = image ? [{ type: 'text', text: text(promptBytes) }, image] : text(promptBytes);
    return { messages: [{ role: 'user', content }], max_tokens: tokens, stream: isStreamed };
  }
  const { inputs, dimensions } = embeddings;
  const input = Array.from({ length: inputs }, () => text(promptBytes / inputs));
  return { input, dimensions, encoding_format: 'float' };
}
