// All tenants share one account at a provider. A field that buys more there than tokens, or reaches what the account has stored,
// would get round prices and allowlists. So a provider is sent only the fields that are known to do neither.
import { z } from 'zod';
import type { Api } from '../../common/apis.js';
import { parseJson } from '../../common/json.js';
import { valueOf } from './json-scan.js';
import { type Refusal, refuse } from './refusal.js';
import type { InferenceRequest } from './request.js';

const always = ['model', 'stream', 'stream_options', 'user', 'temperature', 'top_p'];
const tools = ['tools', 'tool_choice', 'parallel_tool_calls'];
const sampling = ['max_tokens', 'n', 'seed', 'stop', 'frequency_penalty', 'presence_penalty', 'logit_bias', 'logprobs'];
const messages = [...tools, 'messages', 'system', 'max_tokens', 'stop_sequences', 'thinking', 'top_k', 'output_config'];

const portable: Readonly<Record<Api, readonly string[]>> = {
  chat: [
    ...tools,
    ...sampling,
    'messages',
    'max_completion_tokens',
    'response_format',
    'reasoning_effort',
    'top_logprobs',
    'verbosity',
  ],
  completions: [...sampling, 'prompt', 'suffix', 'echo'],
  embeddings: ['input', 'dimensions', 'encoding_format'],
  responses: [...tools, 'input', 'instructions', 'max_output_tokens', 'reasoning', 'text', 'include', 'truncation'],
  messages,
  count_tokens: messages,
  rerank: ['query', 'documents', 'top_n', 'return_documents'],
};

/** As a body's policy has them: null removes a field. */
export function providerFields(
  { api, members }: InferenceRequest,
  forwarded: readonly string[],
): Record<string, false | null> {
  const kept = new Set([...always, ...portable[api], ...forwarded]);
  const removed = members.filter(({ key }) => !kept.has(key)).map(({ key }) => [key, null] as const);
  return { ...Object.fromEntries(removed), ...(api === 'responses' && { store: false }) };
}

const maxToolsBytes = 2 ** 20;
const clientTools = z.array(z.object({ type: z.enum(['function', 'custom']).nullish() })).nullable();

/** A tool that the provider runs itself, such as a web search, is billed beside the tokens. */
export function findHostedTool(
  body: Buffer,
  { members }: InferenceRequest,
  forwarded: readonly string[],
): Refusal | undefined {
  const isHarmless = (list: Buffer): boolean =>
    list.length <= maxToolsBytes && clientTools.safeParse(parseJson(list.toString())).success;
  const lists = members.filter(({ key }) => key === 'tools').map((member) => valueOf(body, member));
  if (forwarded.includes('tools') || lists.every(isHarmless)) return undefined;
  const message =
    'An external provider would serve this, and takes only `function` and `custom` tools, up to 1 MiB of them.';
  return refuse(400, 'unsupported_field', message, 'tools');
}
