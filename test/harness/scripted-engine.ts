import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import {
  createServer,
  type IncomingHttpHeaders,
  type RequestListener,
  type Server,
  type ServerResponse,
} from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

export interface Received {
  readonly path: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
}

export type Script = (response: ServerResponse, request: Received) => unknown;

export function json(status: number, body: unknown, headers: object = {}): Script {
  return (response) => {
    response.writeHead(status, { 'content-type': 'application/json', ...headers });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  };
}

export const succeeds = json(200, { choices: [], usage: { prompt_tokens: 5, completion_tokens: 3 } });

export function startStream(response: ServerResponse): ServerResponse {
  response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
  return response;
}

export const tokenEvent = 'data: {"choices":[{"index":0,"delta":{"content":"x"}}]}\n\n';

export function vllmMetrics({ running = 0, waiting = 0, kvUsage = 0 } = {}): string {
  return `vllm:num_requests_running ${running}\nvllm:num_requests_waiting ${waiting}\nvllm:kv_cache_usage_perc ${kvUsage}\n`;
}

/** An engine whose every byte a test dictates, and which keeps what it was sent. */
export class ScriptedEngine {
  script: Script = succeeds;
  /** Undefined answers 500. */
  metrics: string | undefined = vllmMetrics();
  received: Received[] = [];
  scrapes: IncomingHttpHeaders[] = [];
  url = '';

  readonly #server: Server;

  private constructor(tls?: { cert: string; key: string }) {
    this.#server = tls ? createTlsServer({ cert: readFileSync(tls.cert), key: readFileSync(tls.key) }) : createServer();
    this.#server.on('request', this.#serve);
  }

  readonly #serve: RequestListener = async (request, response) => {
    if (request.url === '/metrics') {
      this.scrapes.push(request.headers);
      response.writeHead(this.metrics === undefined ? 500 : 200).end(this.metrics);
      return;
    }
    const body = await buffer(request).catch(() => '');
    const received = { path: request.url ?? '', headers: request.headers, body: body.toString() };
    this.received.push(received);
    await this.script(response, received);
  };

  static async start(host = '127.0.0.1', tls?: { cert: string; key: string }, port = 0): Promise<ScriptedEngine> {
    const engine = new ScriptedEngine(tls);
    await once(engine.#server.listen(port, host), 'listening');
    engine.url = `http://${host}:${(engine.#server.address() as AddressInfo).port}`;
    return engine;
  }

  reset(): void {
    this.script = succeeds;
    this.received = [];
  }

  async stop(): Promise<void> {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  async resume(): Promise<void> {
    const { hostname, port } = new URL(this.url);
    await once(this.#server.listen(Number(port), hostname), 'listening');
  }
}
