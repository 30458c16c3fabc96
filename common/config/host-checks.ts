// What a config needs from the host that it runs on. `llmgw envoy-config` may render for another host, so these checks
// are apart from loading.
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { messageOf } from '../errors.js';
import type { Finding } from './consistency.js';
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

export function unusableTls(config: Config, sections: readonly ('gateway' | 'envoy' | 'picker')[]): Finding[] {
  return sections.flatMap((section) => {
    const files = Object.entries(config[section].tls ?? {});
    try {
      createSecureContext(Object.fromEntries(files.map(([key, path]) => [key, readFileSync(path)])));
      return [];
    } catch (error) {
      return { path: [section, 'tls'], message: `\`${section}.tls\` needs PEM files that match: ${messageOf(error)}` };
    }
  });
}
