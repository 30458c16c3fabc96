import { isIP } from 'node:net';
import { addressOfUrl } from '../address.js';
import * as is from './values.js';

/** Gives `SCHEME://HOST:PORT`. Collectors' own manuals often leave the scheme out. */
const collectorUrl = is.scalar(
  "the collector's OTLP/gRPC address, `http://HOST:PORT` or `https://NAME:PORT`, with no path; the port is usually 4317",
  (text) => {
    const url = text.length <= 2048 ? URL.parse(text.includes('://') ? text : `http://${text}`) : null;
    if (!url || !/^https?:$/.test(url.protocol) || url.port === '0' || url.href !== `${url.origin}/`) return undefined;
    const { host, port } = addressOfUrl(url.href);
    // TLS forbids an IP address as the server's name, and the exporter would send it.
    return url.protocol === 'https:' && isIP(host) !== 0 ? undefined : `${url.protocol}//${url.hostname}:${port}`;
  },
);

const tls = is
  .mapping({
    ca: is.text.describe("The authorities that may have signed the collector's certificate, as a PEM file."),
    cert: is.text.optional().describe('A client certificate, if the collector asks for one.'),
    key: is.text.optional().describe("That certificate's key."),
  })
  .check(is.certWithKey);

export const tracing = is
  .section({
    endpoint: collectorUrl
      .optional()
      .describe('The collector to which Envoy and the pickers send spans, by OTLP/gRPC. Without it nothing is traced.'),
    sample: is.number(0, 1).default(0.01).describe('The share of requests that are traced, in steps of 0.0001.'),
    trust_clients: is.boolean
      .default(true)
      .describe(
        'Trace every request whose `traceparent` is marked as sampled. With `false`, only the share `sample` of those, so that no client can force a trace.',
      ),
    tls: tls.optional().describe('For an `https` endpoint. The files must be on the hosts of Envoy and the pickers.'),
  })
  .refine(({ endpoint, tls }) => tls !== undefined || !endpoint?.startsWith('https:'), {
    path: ['endpoint'],
    error:
      'needs `tracing.tls.ca` for `https`; on Debian, public authorities are in /etc/ssl/certs/ca-certificates.crt',
  })
  .refine(({ endpoint, tls }) => tls === undefined || !endpoint?.startsWith('http:'), {
    path: ['tls'],
    error: 'has no effect on an endpoint without TLS; begin `tracing.endpoint` with `https`, or remove this',
  });
