import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { text } from 'node:stream/consumers';

interface Call {
  readonly headers?: Record<string, string>;
  /** Makes it a POST. */
  readonly json?: object;
}

/** Calls one of `up`'s own parts on this host. Its certificate names the host as others know it, so it is not checked. */
export async function callLocally(
  url: string,
  { headers, json }: Call = {},
): Promise<{ status: number; text: string }> {
  const options = {
    method: json ? 'POST' : 'GET',
    headers: { ...headers, ...(json && { 'content-type': 'application/json' }) },
    agent: false,
    rejectUnauthorized: false,
    signal: AbortSignal.timeout(json ? 60_000 : 2000),
  };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    (url.startsWith('https:') ? httpsRequest : httpRequest)(url, options, resolve)
      .on('error', reject)
      .end(json && JSON.stringify(json));
  });
  return { status: response.statusCode ?? 0, text: await text(response) };
}

export function answers(url: string): Promise<boolean> {
  return callLocally(url).then(
    ({ status }) => status === 200,
    () => false,
  );
}
