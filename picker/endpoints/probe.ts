import { get } from 'node:http';
import { codeOf } from '../../common/errors.js';

export type Probe =
  | { readonly kind: 'metrics'; readonly text: string }
  /** The engine is there, but its metrics are not. */
  | { readonly kind: 'no-metrics'; readonly cause: string }
  /** It takes no connection, answers on none, or says that it cannot serve yet. */
  | { readonly kind: 'refused'; readonly cause: string };

const maxBytes = 16 * 2 ** 20;
const limitMs = 3000;

/** Errors of this host, which say nothing of the engine. */
const localErrors = new Set(['EMFILE', 'ENFILE', 'EADDRNOTAVAIL', 'ENOBUFS']);

const silence = `no answer within ${limitMs / 1000} s`;

/** Fetches `/metrics` on a new connection each time, so that it also learns whether the engine takes connections. */
export async function probe(address: string, apiKey: string | undefined): Promise<Probe> {
  const isSilence = (result: Probe): boolean => result.kind === 'no-metrics' && result.cause === silence;
  const result = await fetchText(`http://${address}/metrics`, apiKey);
  // The kernel takes connections for a frozen process too. A second route tells that from broken metrics.
  const isFrozen = isSilence(result) && isSilence(await fetchText(`http://${address}/v1/models`, apiKey));
  return isFrozen ? { kind: 'refused', cause: silence } : result;
}

function fetchText(url: string, apiKey: string | undefined): Promise<Probe> {
  return new Promise((resolve) => {
    let connected = false;
    const finish = (result: Probe): void => {
      clearTimeout(timer);
      request.destroy();
      resolve(result);
    };
    const fail = (cause: string): void =>
      finish({ kind: connected || localErrors.has(cause) ? 'no-metrics' : 'refused', cause });
    const timer = setTimeout(fail, limitMs, silence);

    const headers = apiKey === undefined ? {} : { authorization: `Bearer ${apiKey}` };
    const request = get(url, { agent: false, headers }, (response) => {
      const { statusCode = 0 } = response;
      if (statusCode !== 200 && statusCode !== 503) fail(`status ${statusCode}`);
      const chunks: Buffer[] = [];
      let bytes = 0;
      response.on('data', (chunk: Buffer) => {
        chunks.push(chunk);
        if ((bytes += chunk.length) > maxBytes) fail('more than 16 MiB');
      });
      response.on('end', () => finish(probeOf(statusCode, Buffer.concat(chunks).toString('latin1'))));
      response.on('error', () => fail('the reply was cut short'));
    });
    request.on('socket', (socket) => socket.on('connect', () => (connected = true)));
    request.on('error', (error) => fail(codeOf(error) ?? error.message));
  });
}

/** llama.cpp opens its port before it has read its model, and answers so on every route until it has. */
function probeOf(status: number, text: string): Probe {
  if (status === 200) return { kind: 'metrics', text };
  return text.includes('"Loading model"')
    ? { kind: 'refused', cause: 'it is loading its model' }
    : { kind: 'no-metrics', cause: `status ${status}` };
}
