import { inferencePaths } from '../common/apis.js';
import type { Config } from '../common/config/schema.js';
import {
  engineCluster,
  healthPath,
  largeBodyBytes,
  mePath,
  modelsPath,
  pickerNamespace,
  providerCluster,
  type RouteName,
  silenceLimitMs,
} from '../common/envoy-contract.js';
import { anyPickerIn, type JsonObject, largeBodyCluster, metadataMatcher, seconds, typed } from './config-parts.js';

/**
 * A request is matched twice. On arrival it meets the allowlist of paths. Once the picker has named a route and cleared
 * the route cache, it meets that route, which holds its timeouts and retries.
 */
export function routeTable(config: Config): JsonObject {
  const { max_body_size, cors } = config.gateway;
  const picked: RouteName[] = ['streamed', 'whole'];
  if (config.envoy.provider_ca) picked.push('provider-streamed', 'provider-whole');
  return {
    // Engines speak for themselves in these, and the gateway has its own policy.
    response_headers_to_remove: ['access-control-allow-origin', 'access-control-allow-credentials', 'keep-alive'],
    virtual_hosts: [
      {
        name: 'gateway',
        domains: ['*'],
        request_body_buffer_limit: max_body_size.bytes,
        typed_per_filter_config: cors.allow_origins.length > 0 ? { cors: corsPolicy(cors.allow_origins) } : undefined,
        routes: [
          ...picked.map((name) => pickedRoute(name, config)),
          ...Object.keys(inferencePaths).map((path) => allowed('POST', { path }, isSmall)),
          mayBeLarge(),
          allowed('GET', { path_separated_prefix: modelsPath }),
          allowed('GET', { path: mePath }),
          { ...allowed('GET', { path: healthPath }), tracing: config.tracing.endpoint && neverSampled },
          notFound,
        ],
      },
    ],
  };
}

function pickedRoute(name: RouteName, config: Config): JsonObject {
  return {
    name,
    match: {
      prefix: '/',
      dynamic_metadata: [metadataMatcher(pickerNamespace, 'route', { string_match: { exact: name } })],
    },
    route: {
      cluster: name.startsWith('provider') ? providerCluster : engineCluster,
      timeout: seconds(config.gateway.timeouts.total.ms),
      // The picker sets the number of retries for each request, to the length of its list less one.
      retry_policy: {
        retry_on: 'connect-failure,reset,retriable-status-codes',
        retriable_status_codes: [429, 503],
        retry_back_off: { base_interval: '0.001s' },
        per_try_idle_timeout: name.endsWith('streamed') ? seconds(silenceLimitMs(config)) : undefined,
      },
    },
  };
}

/** The guard keeps a request from leaving by this route. It names a cluster because CORS skips routes that do not. */
function allowed(method: 'GET' | 'POST', path: JsonObject, ...conditions: JsonObject[]): JsonObject {
  return {
    match: {
      ...path,
      headers: [
        {
          name: ':method',
          string_match: { safe_regex: { regex: method === 'GET' ? 'GET|HEAD|OPTIONS' : 'POST|OPTIONS' } },
        },
        ...conditions,
      ],
    },
    route: { cluster: engineCluster },
    typed_per_filter_config: { picker: enabled },
  };
}

const isSmall = { name: 'content-length', range_match: { start: 0, end: largeBodyBytes + 1 } };

/** For a body that is large, or does not say. On a shared connection it would use up the picker's window, and small ones wait. */
function mayBeLarge(): JsonObject {
  const overrides = { grpc_service: anyPickerIn(largeBodyCluster) };
  return {
    ...allowed('POST', { safe_regex: { regex: Object.keys(inferencePaths).join('|') } }),
    typed_per_filter_config: {
      picker: { ...filterConfig, config: typed('filters.http.ext_proc.v3.ExtProcPerRoute', { overrides }) },
    },
  };
}

/** A balancer's checks would crowd out the requests. */
const neverSampled = { overall_sampling: { numerator: 0 } };

const filterConfig = { '@type': 'type.googleapis.com/envoy.config.route.v3.FilterConfig' };
const enabled = { ...filterConfig, config: {} };
const disabled = { ...filterConfig, disabled: true };

const notFound: JsonObject = {
  name: 'not-found',
  match: { prefix: '/' },
  direct_response: { status: 404 },
  typed_per_filter_config: { guard: disabled },
};

function corsPolicy(origins: readonly string[]): JsonObject {
  return typed('filters.http.cors.v3.CorsPolicy', {
    allow_origin_string_match: origins.map((origin) =>
      origin === '*' ? { safe_regex: { regex: '.*' } } : { exact: origin, ignore_case: true },
    ),
    allow_methods: 'GET, POST',
    // The wildcard leaves out `authorization`. OpenAI's clients add many headers of their own.
    allow_headers: '*, authorization',
    expose_headers: '*',
    max_age: '3600',
    forward_not_matching_preflights: false,
  });
}
