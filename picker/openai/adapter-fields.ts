// How each engine is told which LoRA adapter to apply.
import type { JsonObject } from '@bufbuild/protobuf';
import type { Api } from '../../common/apis.js';
import type { Endpoint } from '../endpoints/endpoint.js';

/** On the other routes the engine would drop the choice without a word, and answer with the base model. */
export function takesAdapter({ engine }: Endpoint, api: Api): boolean {
  if (engine === 'llamacpp') return ['chat', 'completions', 'responses', 'count_tokens'].includes(api);
  return engine === 'vllm' || (api !== 'rerank' && api !== 'responses');
}

export function servedName({ engine, servedModel }: Endpoint, adapter: string | undefined): string {
  if (adapter === undefined || engine === 'llamacpp') return servedModel;
  return engine === 'sglang' ? `${servedModel}:${adapter}` : adapter;
}

/** Only for a request with `lora` does llama.cpp check whose cache a slot has. Routes that drop that drop `cache_prompt` too. */
export function adapterFields({ engine, adapters }: Endpoint, adapter: string | undefined): JsonObject {
  if (engine !== 'llamacpp' || adapters.length === 0) return {};
  return { lora: adapters.map((name, id) => ({ id, scale: Number(name === adapter) })), cache_prompt: true };
}
