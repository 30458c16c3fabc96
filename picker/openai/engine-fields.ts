/**
 * Request fields that steer an engine's internals. With them a client could jump the queue, read or poison another
 * tenant's cache, load an adapter, run a template of its own, outrun its output cap, or leave a stream unpaid for.
 */
const engineFields = new Set([
  ...['priority', 'cache_salt', 'session_id'],
  // vLLM
  ...['kv_transfer_params', 'ec_transfer_params', 'vllm_xargs', 'request_id', 'chat_template'],
  ...['mm_processor_kwargs', 'media_io_kwargs', 'prompt_logprobs', 'use_beam_search', 'previous_input_messages'],
  'stream_interval',
  // SGLang, with every `bootstrap_*`
  ...['routed_dp_rank', 'data_parallel_rank', 'lora_path', 'rid', 'extra_key', 'session_params'],
  ...['custom_logit_processor', 'custom_params', 'input_ids', 'disagg_prefill_dp_rank', 'return_hidden_states'],
  // llama.cpp
  ...['lora', 'n_cmpl', 'n_predict', 'response_fields', 'verbose', 'cache_prompt', 'id_slot'],
]);

export function steersEngine(key: string): boolean {
  return engineFields.has(key) || key.startsWith('bootstrap_');
}
