// What Envoy's config, the Lua meter and the picker must agree on.
import type { Config } from './config/schema.js';

/** The picker answers these itself, by GET. */
export const healthPath = '/healthz';
export const mePath = '/me';
export const modelsPath = '/v1/models';

/** W3C's trace context. */
export const traceHeaders = ['traceparent', 'tracestate'] as const;

/** How long Envoy waits for the picker unasked: five seconds, and one more for every 4 MiB that a body may have. */
export function pickerReplyMs(maxBodyBytes: number): number {
  return 5000 + 1000 * Math.ceil(maxBodyBytes / (4 * 2 ** 20));
}

/** How much longer than its TTL Envoy waits for a queued request, so that the picker's answer comes first. */
export const queueGraceMs = 10_000;

export const pickerHealthCheckMs = 1000;

/** For Envoy to report a request that has just ended. */
export const accessLogLagMs = 150;

/** Beyond this, a body has its own connection to the picker and its own thread there, so that it holds up no small one. */
export const largeBodyBytes = 2 ** 20;

export const engineCluster = 'engines';

/** It speaks TLS. No address is in both, so a provider's key cannot leave in the clear. */
export const providerCluster = 'providers';

/** Dynamic metadata: the picker's ordered `ip:port` list, in the place that the endpoint-picker protocol names. */
export const destination = { namespace: 'envoy.lb', key: 'x-gateway-destination-endpoint' } as const;

/** Dynamic metadata: the picker's notes for the router, the meter and whoever settles the request. */
export const pickerNamespace = 'llmgw';

/** Dynamic metadata: what the meter has seen. */
export const meterNamespace = 'llmgw.meter';

/** The picker names one under `route` in its namespace, and with it the timeouts. */
export type RouteName = `${'' | 'provider-'}${'streamed' | 'whole'}`;

/** Starts the response-code details of the picker's own replies, so that Envoy leaves their bodies alone. */
export const pickerReplyDetails = 'llmgw.';

/** Envoy's stream has one idle timer, which must allow for the first token as well as for the gaps. */
export function silenceLimitMs({ gateway: { timeouts } }: Config): number {
  return Math.max(timeouts.first_token.ms, timeouts.token_idle.ms);
}
