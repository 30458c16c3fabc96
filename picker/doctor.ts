// The picker's part of `llmgw doctor`: all that a picker on this host would call.
import { engineKeyOf } from '../common/config/host-checks.js';
import type { Config, EndpointConfig, ModelConfig } from '../common/config/schema.js';
import {
  answerDoctor,
  configOrDefaults,
  type Diagnosis,
  failure,
  failureFrom,
  fine,
  warning,
} from '../common/doctor/diagnosis.js';
import { diagnoseControls, diagnosePickers } from '../common/doctor/links.js';
import { readModelList } from '../common/engines/model-list.js';
import { codeOf, messageOf, UserError } from '../common/errors.js';
import { suggest } from '../common/suggest.js';
import { RedisScript } from './access/counters/redis.js';

async function diagnoseRedis({ redis }: Config, pickerCount: number): Promise<Diagnosis> {
  const url = process.env.LLMGW_REDIS_URL || redis.url;
  if (url === undefined) {
    return pickerCount > 1
      ? failure('redis', 'several pickers cannot share limits without it', 'set LLMGW_REDIS_URL, or `redis.url`')
      : fine('redis', 'not used: one picker counts in its memory');
  }
  try {
    await new RedisScript({ url, tls: redis.tls, timeoutMs: redis.timeout.ms }).check();
    return fine('redis', 'it takes writes');
  } catch (error) {
    const fix = 'start it, or correct its URL';
    return error instanceof UserError ? failureFrom('redis', error, fix) : failure('redis', messageOf(error), fix);
  }
}

async function diagnoseEngine(model: ModelConfig, endpoint: EndpointConfig): Promise<Diagnosis> {
  const [{ url, served_model }, key] = [endpoint, engineKeyOf(endpoint)];
  const subject = `model ${model.name}`;
  const get = async (path: string): Promise<{ status: number; text: string }> => {
    const headers = key === undefined ? undefined : { authorization: `Bearer ${key}` };
    const reply = await fetch(url + path, { headers, redirect: 'manual', signal: AbortSignal.timeout(5000) });
    return { status: reply.status, text: await reply.text() };
  };
  try {
    const [{ status, text }, metrics] = await Promise.all([get('/v1/models'), get('/metrics')]);
    if ([status, metrics.status].some((one) => one === 401 || one === 403))
      return failure(subject, `${url} refuses the picker`, "give the engine's key in `api_key` or `api_key_env`");
    if (status === 503) return warning(subject, `${url} is still loading`, 'wait for it');
    const names = readModelList(text).map(({ id }) => id);
    if (names.length === 0) return failure(subject, `${url} lists no model`, "give the engine's own port in `url`");
    // llama.cpp answers to any name.
    if (endpoint.engine !== 'llamacpp' && !names.includes(served_model)) {
      const fix = `set \`served_model\`; ${suggest(served_model, names)}`;
      return failure(subject, `${url} does not serve \`${served_model}\``, fix);
    }
    if (metrics.status !== 200) {
      const fix = 'start SGLang with --enable-metrics, or llama.cpp with --metrics';
      return warning(subject, `${url} has no metrics, so its load is not known`, fix);
    }
    return fine(subject, `${url} serves it`);
  } catch (error) {
    const reason = codeOf(error instanceof Error ? error.cause : undefined) ?? messageOf(error);
    return failure(subject, `cannot reach ${url} (${reason})`, 'start the engine, or open its port to this host');
  }
}

await answerDoctor(async (file) => {
  const config = await configOrDefaults(file, 'picker');
  const { picker, envoy, models } = config;
  const tls = picker.peer_tls ?? envoy.tls;
  // One for each address, of which a name may have many.
  const peers = diagnosePickers({ setting: 'envoy.pickers', addresses: envoy.pickers ?? [], tls });
  const found = await Promise.all([
    peers.then(({ length }) => diagnoseRedis(config, length)),
    diagnoseControls({ setting: 'picker.control', addresses: picker.control ?? [], tls: picker.control_tls }),
    peers,
    ...models.flatMap((model) => model.endpoints.map((endpoint) => diagnoseEngine(model, endpoint))),
  ]);
  return found.flat();
});
