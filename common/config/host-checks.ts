// What a config needs from the host that it runs on. `llmgw envoy-config` may render for another host, so these checks
// are apart from loading.
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { messageOf } from '../errors.js';
import type { Finding } from './finding.js';
import type { Config, EndpointConfig } from './schema.js';
import { secret } from './values.js';

export function engineKeyOf({ api_key, api_key_env }: EndpointConfig): string | undefined {
  return api_key_env === undefined ? api_key : secret.safeParse(process.env[api_key_env]).data;
}

export function missingEngineKeys({ models }: Config): Finding[] {
  return models.flatMap((model, i) =>
    model.endpoints.flatMap((endpoint, j) =>
      endpoint.api_key_env !== undefined && engineKeyOf(endpoint) === undefined
        ? {
            path: ['models', i, 'endpoints', j, 'api_key_env'],
            message: "the environment variable that `api_key_env` names holds no key; export the engine's key in it",
          }
        : [],
    ),
  );
}

/** By their keys in the config. */
export function tlsFilesOf(config: Config): Record<TlsKey, Record<string, string> | undefined> {
  return {
    'gateway.tls': config.gateway.tls,
    'envoy.tls': config.envoy.tls,
    'picker.tls': config.picker.tls,
    'picker.control_tls': config.picker.control_tls,
    'picker.peer_tls': config.picker.peer_tls,
    'control.tls': config.control.tls,
    'redis.tls': config.redis.tls,
    tls: config.tls,
  };
}

const tlsKeys = [
  'gateway.tls',
  'envoy.tls',
  'picker.tls',
  'picker.control_tls',
  'picker.peer_tls',
  'control.tls',
  'redis.tls',
  'tls',
] as const;
type TlsKey = (typeof tlsKeys)[number];

export function unusableTls(config: Config, keys: readonly TlsKey[] = tlsKeys): Finding[] {
  return keys.flatMap((key) => unusableFiles(key, tlsFilesOf(config)[key]));
}

/** Pickers call each other with `picker.peer_tls`, or else with Envoy's files, which may be on another host. */
export function unusablePeerTls(config: Config): Finding[] {
  if (config.picker.peer_tls) return unusableTls(config, ['picker.peer_tls']);
  const findings = (config.envoy.pickers?.length ?? 1) > 1 ? unusableTls(config, ['envoy.tls']) : [];
  const fix = 'pickers call each other with these, unless `picker.peer_tls` gives them their own';
  return findings.map(({ path, message }) => ({ path, message: `${message}; ${fix}` }));
}

export function unusableFiles(key: string, files: Record<string, string> = {}): Finding[] {
  try {
    createSecureContext(Object.fromEntries(Object.entries(files).map(([role, path]) => [role, readFileSync(path)])));
    // This `ca` may stand alone, and the context passes over one that is no certificate.
    if (key === 'redis.tls' && files.ca !== undefined) new X509Certificate(readFileSync(files.ca));
    return [];
  } catch (error) {
    return [{ path: key.split('.'), message: `\`${key}\` needs PEM files that match: ${messageOf(error)}` }];
  }
}
