// The keys that say where each service listens, and how it reaches the others.
import { trustedProxies } from './portal-schema.js';
import * as is from './values.js';

export const tlsFiles = {
  ca: is.text.describe('A PEM file of the authority that signed the other side.'),
  cert: is.text.describe("A PEM file of this side's certificate."),
  key: is.text.describe('A PEM file of its private key.'),
};
export const mutualTls = is.mapping(tlsFiles);

export const controlAddresses = is.addresses(8);
export const pickerAddresses = is.addresses(256);

export const gateway = is.section({
  tls: is
    .mapping({
      cert: is.text.describe('A PEM file of the certificate and its chain.'),
      key: is.text.describe('A PEM file of its private key.'),
    })
    .optional()
    .describe('Clients then use HTTPS, with HTTP/1.1 or HTTP/2.'),
  cors: is
    .section({ allow_origins: is.entries(is.origin, 100).describe('The origins from which browsers may call.') })
    .describe('For browsers.'),
  max_body_size: is.size('1KiB', '256MiB').prefault('32MiB').describe('A larger request gets 413.'),
  max_connections: is
    .integer(1, 1_000_000)
    .default(50_000)
    .describe("Each open stream takes two of Envoy's file descriptors, so raise `ulimit -n` to match."),
  timeouts: is
    .section({
      upload: is.duration('100ms', '1h').prefault('1m').describe('For a request to arrive.'),
      connect: is.duration('10ms', '1m').prefault('2s').describe('To an engine.'),
      first_token: is
        .duration('100ms', '1d')
        .prefault('2m')
        .describe(
          "A stream's silence before its first token. Envoy has one timer for this and `token_idle`, so **the larger applies to both**.",
        ),
      token_idle: is.duration('100ms', '1d').prefault('1m').describe("A stream's silence between tokens."),
      total: is
        .duration('100ms', '1d')
        .prefault('1h')
        .describe("From dispatch to the reply's end. The only limit on a reply that is not streamed."),
      drain: is
        .duration('0s', '1d')
        .prefault('30s')
        .describe(
          'How long `llmgw up`, `llmgw envoy` or a picker with peers waits for running requests when it stops.',
        ),
    })
    .describe('How long each stage of a request may take.'),
});

export const envoy = is.section({
  admin_listen: is.listenAddress.prefault('127.0.0.1:9901').describe("Envoy's admin port. Loopback only."),
  metrics_listen: is.listenAddress
    .optional()
    .describe(
      'Where Envoy serves its own Prometheus metrics at `/metrics`, and nothing else of its admin port. Off loopback it needs `insecure_metrics_listen`. Default: off.',
    ),
  insecure_metrics_listen: is.boolean
    .default(false)
    .describe('Allows `metrics_listen` off loopback, where it has no access control.'),
  pickers: pickerAddresses
    .optional()
    .describe(
      "The pickers' addresses or host names, for Envoy and for [each other](pickers.md). Default: `picker.listen`.",
    ),
  tls: mutualTls.optional().describe("Envoy's side of mTLS with the pickers."),
  provider_ca: is.text
    .optional()
    .describe(
      "A PEM file of the authorities that [providers'](providers.md#tls) certificates may come from. A provider needs it.",
    ),
  portal_listen: is.listenAddress
    .optional()
    .describe('Where Envoy [publishes the portal](portal.md#publishing-it). Default: off.'),
  controls: controlAddresses
    .optional()
    .describe(
      "The controls' admin addresses, for `portal_listen`. With the top-level `tls`, their certificates must name them. Default: the top-level `admin_listen`.",
    ),
  max_heap: is
    .size('64MiB', '1024GiB')
    .prefault('4GiB')
    .describe('Envoy holds each body until its reply ends. At 95% of this it refuses new requests.'),
  workers: is
    .integer(1, 256)
    .optional()
    .describe("Envoy's threads, under `llmgw up` and `llmgw envoy`. Default: one for each core."),
});

export const picker = is.section({
  listen: is.listenAddress
    .prefault('127.0.0.1:9002')
    .describe('For Envoy, by gRPC, and for other pickers. Off loopback it needs `picker.tls` or `insecure_listen`.'),
  metrics_listen: is.listenAddress
    .prefault('127.0.0.1:9091')
    .describe('`/metrics`, `/healthz` and `/readyz`. Off loopback it needs `insecure_metrics_listen`.'),
  tls: mutualTls
    .optional()
    .describe("The picker's side of mTLS with Envoy. Its certificate must name its address in `envoy.pickers`."),
  insecure_listen: is.boolean.default(false).describe('Allows `picker.listen` off loopback without mTLS.'),
  insecure_metrics_listen: is.boolean
    .default(false)
    .describe('Allows `metrics_listen` off loopback, where it has no access control.'),
  control: controlAddresses
    .optional()
    .describe(
      "Control's address, or [several](control-failover.md). Without it the picker runs alone, with the config's keys and no usage records. `llmgw up` sets it.",
    ),
  control_tls: mutualTls.optional().describe("The picker's side of mTLS with control."),
  peer_tls: mutualTls.optional().describe('The files with which a picker calls the others. Default: `envoy.tls`.'),
  drop_in: is
    .section({
      enabled: is.boolean.default(false).describe('Speak the [endpoint-picker protocol](drop-in.md).'),
      destinations: is.integer(1, 11).default(1).describe('How many addresses that Envoy is given, at most.'),
    })
    .describe('For an Envoy of your own.'),
  spool_size: is
    .size('64KiB', '1024GiB')
    .prefault('4GiB')
    .describe('For [usage](usage.md#how-it-gets-there) that control has yet to store.'),
});

export const control = is.section({
  listen: is.listenAddress
    .prefault('127.0.0.1:9003')
    .describe('gRPC, for pickers. Off loopback it needs `control.tls` or `insecure_listen`.'),
  tls: mutualTls.optional().describe("Control's side of mTLS with the pickers."),
  lease: is
    .duration('1s', '5m')
    .prefault('10s')
    .describe('How long a silent leader [keeps its place](control-failover.md#timings).'),
  insecure_listen: is.boolean.default(false).describe('Allows `control.listen` off loopback without mTLS.'),
  insecure_admin_listen: is.boolean
    .default(false)
    .describe('Allows `admin_listen` off loopback without TLS, so that tokens travel in the clear.'),
  insecure_agent_listen: is.boolean.default(false).describe('Allows `agent_listen` off loopback without mTLS.'),
  trusted_proxies: trustedProxies.describe(
    'Whose `X-Forwarded-For` and `X-Forwarded-Proto` the portal believes. Default: only loopback.',
  ),
});

export const store = is.section({
  url: is.databaseUrl
    .optional()
    .describe(
      "A PostgreSQL database that is llmgw's alone. `--database` or `LLMGW_DATABASE_URL` replaces it. Default: the embedded store.",
    ),
  path: is.text
    .optional()
    .describe("The embedded store's folder, used if there is no URL. Default: `store` in the data folder."),
  retention: is.duration('1h', '36500d').prefault('30d').describe('For the rows of single requests.'),
});
