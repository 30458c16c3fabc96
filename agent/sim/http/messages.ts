import type { IncomingMessage, ServerResponse } from 'node:http';
import { ApiError } from './api-error.js';

/** Reads a body as text. One over the limit is read to its end and dropped, so that the client gets to see the 413. */
export function readBody(request: IncomingMessage, maxBytes: number): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    request.on('data', (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes <= maxBytes) chunks.push(chunk);
      else chunks.length = 0;
    });
    request.on('end', () => {
      if (bytes <= maxBytes) resolve(Buffer.concat(chunks.splice(0)).toString());
      else reject(new ApiError(413, `The body has ${bytes} bytes, and the limit is ${maxBytes}.`));
    });
    request.on('error', () => reject(new ApiError(400, 'The connection closed before the body was complete.')));
  });
}

export function send(response: ServerResponse, status: number, contentType: string, body: string): void {
  response.writeHead(status, { 'content-type': contentType, 'content-length': Buffer.byteLength(body) }).end(body);
}

export function sendJson(response: ServerResponse, status: number, body: object): void {
  send(response, status, 'application/json', JSON.stringify(body));
}
