import { type ClientRequest, request } from 'node:http';
import type { Gateway } from './gateway.js';

/** A streamed chat on a connection of its own. `fetch` is too dear for thousands of these on two cores. */
export class LightStream {
  text = '';
  status: number | undefined;
  /** Resolve, and never reject, when the reply's headers, its first bytes and its end have come or no longer can. */
  readonly headers: Promise<void>;
  readonly firstBytes: Promise<void>;
  readonly closed: Promise<void>;
  readonly #request: ClientRequest;

  constructor(gateway: Gateway, fields: object = {}) {
    const sent = request(`${gateway.url}/v1/chat/completions`, {
      method: 'POST',
      agent: false,
      headers: { 'x-api-key': gateway.key },
    });
    this.#request = sent.on('error', () => {});
    this.closed = new Promise((resolve) => sent.on('close', resolve));
    this.headers = new Promise((resolve) => sent.on('response', () => resolve()).on('close', resolve));
    this.firstBytes = new Promise((resolve) => {
      sent.on('close', resolve).on('response', (response) => {
        this.status = response.statusCode;
        response.setEncoding('utf8').on('error', () => {});
        response.on('data', (text) => {
          this.text += text;
          resolve();
        });
      });
    });
    sent.end(JSON.stringify({ model: 'm', stream: true, messages: [{ role: 'user', content: 'Hello' }], ...fields }));
  }

  /** Resolves once the request is on the wire. */
  sent(): Promise<void> {
    return new Promise((resolve) => this.#request.on('finish', resolve).on('close', resolve));
  }

  /** For example `200, 21 events, [DONE]`. */
  get summary(): string {
    const events = this.text.split('\n\n').filter((event) => event.startsWith('data: {'));
    return `${this.status}, ${events.length} events, ${this.text.endsWith('data: [DONE]\n\n') ? '[DONE]' : 'cut'}`;
  }

  leave(): void {
    this.#request.destroy();
  }
}
