import type { Api } from '../../common/apis.js';

/** Where one API keeps what the gateway reads. */
interface ApiFields {
  /** In the order in which a chat template writes them. */
  readonly prompt: readonly string[];
  /** The one whose list is many prompts. */
  readonly batch?: string;
  /** The caps on output that every engine obeys. */
  readonly caps: readonly string[];
  readonly hasPrefix: boolean;
}

const chatCaps = ['max_tokens', 'max_completion_tokens'];
const messages = ['tools', 'system', 'messages'];

export const readWithEachDocument = ['query', 'instruct', 'instruction'];

export const apiFields: Readonly<Record<Api, ApiFields>> = {
  chat: { prompt: ['tools', 'messages'], caps: chatCaps, hasPrefix: true },
  completions: { prompt: ['prompt', 'suffix'], batch: 'prompt', caps: ['max_tokens'], hasPrefix: true },
  // vLLM takes a chat here too.
  embeddings: { prompt: ['input', 'messages'], batch: 'input', caps: [], hasPrefix: false },
  responses: { prompt: ['tools', 'instructions', 'input'], caps: ['max_output_tokens'], hasPrefix: true },
  messages: { prompt: messages, caps: ['max_tokens'], hasPrefix: true },
  count_tokens: { prompt: messages, caps: [], hasPrefix: false },
  rerank: { prompt: [...readWithEachDocument, 'documents', 'texts'], batch: 'documents', caps: [], hasPrefix: false },
};

/** llama.cpp obeys some of these on routes that do not define them. */
export const capFields = [...chatCaps, 'max_output_tokens'];

export const promptFields = new Set(Object.values(apiFields).flatMap(({ prompt }) => prompt));

/** Whether its stream is of OpenAI's older kind, with usage only on request. */
export function isChatLike(api: string): boolean {
  return api === 'chat' || api === 'completions';
}
