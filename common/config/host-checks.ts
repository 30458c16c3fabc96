// What a config needs from the host that it runs on. `llmgw envoy-config` may render for another host, so these checks
// are apart from loading.
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { codeOf, messageOf } from '../errors.js';
import type { Finding, Path } from './finding.js';
import type { Reader } from './readers.js';
import type { Config, EndpointConfig, OidcConfig } from './schema.js';
import { secret } from './values.js';

type Keyed = Pick<EndpointConfig, 'api_key' | 'api_key_env'>;

/** For a host that runs every service. */
export function missingOnHost(config: Config): Finding[] {
  return [...missingEngineKeys(config), ...missingOidcSecret(config), ...unusableTls(config)];
}

export function engineKeyOf({ api_key, api_key_env }: Keyed): string | undefined {
  return api_key_env === undefined ? api_key : secret.safeParse(process.env[api_key_env]).data;
}

export function missingEngineKeys({ models }: Config): Finding[] {
  const check = (keyed: Keyed | undefined, path: Path): Finding[] =>
    keyed?.api_key_env !== undefined && engineKeyOf(keyed) === undefined
      ? [
          {
            path: [...path, 'api_key_env'],
            message: "the environment variable that `api_key_env` names holds no key; export the engine's key in it",
          },
        ]
      : [];
  return models.flatMap(({ endpoints, provider }, i) => [
    ...endpoints.flatMap((endpoint, j) => check(endpoint, ['models', i, 'endpoints', j])),
    ...check(provider, ['models', i, 'provider']),
  ]);
}

export function oidcSecretOf({ client_secret, client_secret_env }: OidcConfig): string | undefined {
  return engineKeyOf({ api_key: client_secret, api_key_env: client_secret_env });
}

export function missingOidcSecret({ portal: { oidc } }: Config): Finding[] {
  if (oidc?.client_secret_env === undefined || oidcSecretOf(oidc) !== undefined) return [];
  const message = "the environment variable that `client_secret_env` names is empty; export the client's secret in it";
  return [{ path: ['portal', 'oidc', 'client_secret_env'], message }];
}

/** By their keys in the config. */
export function tlsFilesOf(config: Config): Record<TlsKey, Record<string, string> | undefined> {
  return {
    'gateway.tls': config.gateway.tls,
    'envoy.tls': config.envoy.tls,
    'envoy.provider_ca': config.envoy.provider_ca === undefined ? undefined : { ca: config.envoy.provider_ca },
    'picker.tls': config.picker.tls,
    'picker.control_tls': config.picker.control_tls,
    'picker.peer_tls': config.picker.peer_tls,
    'control.tls': config.control.tls,
    'redis.tls': config.redis.tls,
    'tracing.tls': config.tracing.tls,
    tls: config.tls,
  };
}

const tlsKeys = [
  'gateway.tls',
  'envoy.tls',
  'envoy.provider_ca',
  'picker.tls',
  'picker.control_tls',
  'picker.peer_tls',
  'control.tls',
  'redis.tls',
  'tracing.tls',
  'tls',
] as const;
export type TlsKey = (typeof tlsKeys)[number];

/** Those that each service reads. */
export const tlsKeysOf: Readonly<Record<Reader, readonly TlsKey[]>> = {
  envoy: ['gateway.tls', 'envoy.tls', 'envoy.provider_ca', 'tracing.tls'],
  picker: ['picker.tls', 'picker.control_tls', 'picker.peer_tls', 'redis.tls', 'tracing.tls'],
  control: ['control.tls', 'tls'],
};

export function unusableTls(config: Config, keys: readonly TlsKey[] = tlsKeys): Finding[] {
  return keys.flatMap((key) => unusableFiles(key, tlsFilesOf(config)[key]));
}

/** Pickers call each other with `picker.peer_tls`, or else with Envoy's files, which may be on another host. */
export function unusablePeerTls(config: Config): Finding[] {
  const isNeeded = !config.picker.peer_tls && (config.envoy.pickers?.length ?? 1) > 1;
  const findings = isNeeded ? unusableTls(config, ['envoy.tls']) : [];
  const fix = 'pickers call each other with these, unless `picker.peer_tls` gives them their own';
  return findings.map(({ path, message }) => ({ path, message: `${message}; ${fix}` }));
}

export function unusableFiles(key: string, files: Record<string, string> = {}): Finding[] {
  try {
    createSecureContext(Object.fromEntries(Object.entries(files).map(([role, path]) => [role, readPem(role, path)])));
    // This `ca` may stand alone, and the context passes over one that is no certificate.
    if (['redis.tls', 'tracing.tls', 'envoy.provider_ca'].includes(key) && files.ca !== undefined)
      new X509Certificate(readFileSync(files.ca));
    return [];
  } catch (error) {
    return [{ path: key.split('.'), message: `\`${key}\` needs PEM files that match: ${messageOf(error)}` }];
  }
}

/** A key's path is not repeated, since it may be the key itself, pasted in its place. */
function readPem(role: string, path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (cause) {
    if (!role.endsWith('key')) throw cause;
    throw new Error(`the file that \`${role}\` names cannot be read (${codeOf(cause) ?? 'unknown'})`, { cause });
  }
}
