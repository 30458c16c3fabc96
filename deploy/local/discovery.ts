// Asks running engines what they are and what they serve.
import { z } from 'zod';
import { type EngineKind, engineKinds } from '../../common/config/routing-schema.js';
import { readModelList } from '../../common/engines/model-list.js';
import { codeOf, messageOf, UserError } from '../../common/errors.js';
import { parseJson } from '../../common/json.js';

const keyVariable = 'LLMGW_ENGINE_API_KEY';

const llamaCppProps = z.object({ total_slots: z.int().min(1) });

/** Returns the config's `models`. Engines that serve the same model become its replicas. */
export async function discoverModels(urls: readonly string[]): Promise<object[]> {
  const endpointsByName = new Map<string, object[]>();
  for (const { models, ...endpoint } of await Promise.all(urls.map(discoverEngine))) {
    for (const model of models) {
      // An engine may name its model after a file, and a catalog name must fit in a header.
      const name = model.replace(/[^\x21-\x7e]+/g, '-').slice(-256);
      const listed = { ...endpoint, served_model: name === model ? undefined : model };
      endpointsByName.set(name, [...(endpointsByName.get(name) ?? []), listed]);
    }
  }
  return [...endpointsByName].map(([name, endpoints]) => ({ name, endpoints }));
}

async function discoverEngine(url: string): Promise<{ models: string[] } & Record<string, unknown>> {
  const listed = readModelList(await read(url, '/v1/models'));
  if (listed.length === 0) throw new UserError(`${url}/v1/models lists no model; is it vLLM, SGLang or llama.cpp?`);

  const engine = engineKinds.find((kind) => kind === listed[0]?.ownedBy) ?? kindByMetrics(await read(url, '/metrics'));
  const props = engine === 'llamacpp' ? llamaCppProps.safeParse(parseJson(await read(url, '/props'))).data : undefined;
  return {
    models: listed.map(({ id }) => id),
    url,
    engine,
    max_concurrency: props?.total_slots,
    max_context: listed[0]?.contextTokens,
    api_key_env: process.env[keyVariable] ? keyVariable : undefined,
  };
}

function kindByMetrics(metrics: string): EngineKind {
  return engineKinds.find((kind) => new RegExp(`^${kind}[:_]`, 'm').test(metrics)) ?? 'vllm';
}

/** Returns no text for a route that the engine lacks. */
async function read(url: string, path: string): Promise<string> {
  const key = process.env[keyVariable]?.trim();
  if (key && !/^[\x21-\x7e]+$/.test(key)) throw new UserError(`${keyVariable} must be ASCII without spaces`);
  let response: Response;
  let text: string;
  try {
    response = await fetch(url + path, {
      headers: key ? { authorization: `Bearer ${key}` } : {},
      redirect: 'manual',
      signal: AbortSignal.timeout(10_000),
    });
    text = await response.text();
  } catch (error) {
    const reason = codeOf(error instanceof Error ? error.cause : undefined) ?? messageOf(error);
    throw new UserError(`cannot reach the engine at ${url} (${reason}); start it first`, { cause: error });
  }
  if (response.status === 401 || response.status === 403) {
    throw new UserError(`the engine at ${url} ${key ? 'refused the key in' : 'needs its key in'} ${keyVariable}`);
  }
  if (response.status === 503) throw new UserError(`the engine at ${url} is still loading; try again when it is ready`);
  return response.ok ? text : '';
}
