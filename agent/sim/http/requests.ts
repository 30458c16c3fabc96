import { z } from 'zod';
import type { Simulator } from '../simulator.js';
import { type Chat, renderChat } from '../text/chat-template.js';
import { joinTokens, tokenize, type Tokens } from '../text/tokens.js';
import { ApiError } from './api-error.js';

const MAX_CHOICES = 128;
const MAX_INPUTS = 2048;
const MAX_DIMENSIONS = 4096;
const DEFAULT_DIMENSIONS = 384;

/** What any inference request asks of the engine. */
interface Inference {
  readonly priority: number;
  readonly salt: string | undefined;
}

export interface Generation extends Inference {
  readonly api: 'chat' | 'completions';
  readonly prompts: readonly { readonly tokens: Tokens; readonly outputTokens: number }[];
  readonly choicesPerPrompt: number;
  /** A reply without a cap ends as if the model had chosen to. */
  readonly finishReason: 'stop' | 'length';
  readonly stream: boolean;
  readonly streamUsage: 'none' | 'final' | 'continuous';
  readonly adapter: string | undefined;
  readonly handover: z.infer<typeof handoverSchema>;
}

export interface Embedding extends Inference {
  readonly inputs: readonly Tokens[];
  readonly dimensions: number;
  readonly encoding: 'float' | 'base64';
}

const tokenIds = z.array(z.int32().min(0));
const promptsSchema = z.union([z.string(), tokenIds, z.array(z.string()), z.array(tokenIds)], {
  error: 'Give a string, a list of token ids, or a list of either',
});

const inferenceSchema = z.object({
  model: z.string().max(1024).nullish(),
  priority: z.int().nullish(),
  cache_salt: z.string().min(1).max(1024).nullish(),
});

const port = z.int().min(1).max(65_535).nullish();
const handoverSchema = z.object({
  kv_transfer_params: z
    .object({
      do_remote_decode: z.boolean().nullish(),
      remote_request_id: z.string().nullish(),
      remote_host: z.string().nullish(),
      remote_port: port,
    })
    .nullish(),
  bootstrap_host: z.string().optional(),
  bootstrap_port: port,
  bootstrap_room: z.int().optional(),
});

const generationSchema = inferenceSchema.extend({
  ...handoverSchema.shape,
  max_tokens: z.int().min(1).nullish(),
  max_completion_tokens: z.int().min(1).nullish(),
  n: z.int().min(1).max(MAX_CHOICES).nullish(),
  stream: z.boolean().nullish(),
  stream_options: z
    .object({ include_usage: z.boolean().nullish(), continuous_usage_stats: z.boolean().nullish() })
    .nullish(),
});

const messageSchema = z.object({
  role: z.string(),
  content: z.unknown().optional(),
  tool_calls: z.unknown().optional(),
});
const chatSchema = generationSchema.extend({ messages: z.array(messageSchema).min(1), tools: z.unknown().optional() });
const completionSchema = generationSchema.extend({ prompt: promptsSchema });
const embeddingSchema = inferenceSchema.extend({
  input: promptsSchema,
  dimensions: z.int().min(1).max(MAX_DIMENSIONS).nullish(),
  encoding_format: z.enum(['float', 'base64']).nullish(),
});

export function parseChat(json: string, simulator: Simulator): Generation {
  const body = parseBody(json, chatSchema, simulator);
  return toGeneration('chat', body, [chatTokens(body, simulator)], simulator);
}

export function parseCompletion(json: string, simulator: Simulator): Generation {
  const body = parseBody(json, completionSchema, simulator);
  const prompts = promptTokens(body.prompt, 'prompt', Math.floor(MAX_CHOICES / (body.n ?? 1)));
  return toGeneration('completions', body, prompts, simulator);
}

/** The tokens of a chat or of one prompt. */
export function parseTokenize(json: string, simulator: Simulator): Tokens {
  const body = parseBody(json, z.union([chatSchema, completionSchema]), simulator);
  // vLLM ignores it, but SGLang does this.
  if (body.stream) throw new ApiError(501, 'This route does not stream.', 'stream');
  return 'messages' in body ? chatTokens(body, simulator) : joinTokens(promptTokens(body.prompt, 'prompt', 1));
}

export function parseEmbedding(json: string, simulator: Simulator): Embedding {
  const body = parseBody(json, embeddingSchema, simulator);
  const inputs = promptTokens(body.input, 'input', MAX_INPUTS);
  for (const input of inputs) checkContext(input.length, 0, simulator);
  return {
    ...toInference(body),
    inputs,
    dimensions: body.dimensions ?? DEFAULT_DIMENSIONS,
    encoding: body.encoding_format ?? 'float',
  };
}

function parseBody<Body extends z.infer<typeof inferenceSchema>>(
  json: string,
  schema: z.ZodType<Body>,
  { settings, adapters }: Simulator,
): Body {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch {
    throw new ApiError(400, 'The body is not valid JSON.', 'body');
  }
  const result = schema.safeParse(value);
  if (!result.success) {
    const [issue] = result.error.issues;
    const param = ['body', ...(issue?.path ?? [])].join('.');
    throw new ApiError(400, `${param}: ${issue?.message ?? 'Invalid input'}.`, param);
  }
  const { model } = result.data;
  if (model && model !== settings.model && !adapters.includes(model)) {
    throw new ApiError(404, `The model \`${model}\` does not exist. This engine serves ${settings.model}.`, 'model');
  }
  return result.data;
}

/** JSON.parse takes any depth, but on some versions of Node JSON.stringify runs out of stack. */
const maxDepth = 256;

function chatTokens(chat: Chat, { maxModelLen }: Simulator): Tokens {
  if (isDeeperThan(maxDepth, chat)) {
    throw new ApiError(400, `The messages or tools are nested more than ${maxDepth} levels deep.`, 'body');
  }
  return renderChat(chat, maxModelLen);
}

function isDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((inner) => isDeeperThan(levels - 1, inner));
}

function promptTokens(value: z.infer<typeof promptsSchema>, param: string, maxPrompts: number): Tokens[] {
  const isSingle = typeof value === 'string' || typeof value[0] === 'number';
  const prompts = (isSingle ? [value] : value) as readonly (string | number[])[];
  if (prompts.length > maxPrompts) {
    throw new ApiError(400, `\`${param}\` has ${prompts.length} entries, and the limit is ${maxPrompts}.`, param);
  }
  if (prompts.length === 0 || prompts.some((prompt) => prompt.length === 0)) {
    throw new ApiError(400, `\`${param}\` cannot be empty, or have an empty entry.`, param);
  }
  return prompts.map((prompt) => (typeof prompt === 'string' ? tokenize(prompt) : Int32Array.from(prompt)));
}

function toInference(body: z.infer<typeof inferenceSchema>): Inference {
  return { priority: body.priority ?? 0, salt: body.cache_salt ?? undefined };
}

function toGeneration(
  api: Generation['api'],
  body: z.infer<typeof generationSchema>,
  prompts: readonly Tokens[],
  simulator: Simulator,
): Generation {
  if (body.stream_options && !body.stream) {
    throw new ApiError(400, 'Stream options need `stream` to be true.', 'stream_options');
  }
  const { maxModelLen, settings } = simulator;
  const cap = body.max_completion_tokens ?? body.max_tokens ?? undefined;
  if (cap !== undefined && cap > maxModelLen) {
    const message = `max_tokens=${cap} is more than max_model_len=${maxModelLen}. Ask for fewer output tokens.`;
    throw new ApiError(400, message, 'max_tokens');
  }
  for (const prompt of prompts) checkContext(prompt.length, cap ?? 1, simulator);
  const { include_usage, continuous_usage_stats } = body.stream_options ?? {};
  return {
    ...toInference(body),
    api,
    adapter: simulator.adapters.find((name) => name === body.model),
    handover: handoverSchema.parse(body),
    prompts: prompts.map((tokens) => ({
      tokens,
      outputTokens: cap ?? Math.min(settings.defaultMaxTokens, maxModelLen - tokens.length),
    })),
    choicesPerPrompt: body.n ?? 1,
    finishReason: cap === undefined ? 'stop' : 'length',
    stream: body.stream ?? false,
    streamUsage: !include_usage ? 'none' : continuous_usage_stats ? 'continuous' : 'final',
  };
}

function checkContext(inputTokens: number, outputTokens: number, { maxModelLen }: Simulator): void {
  if (inputTokens + outputTokens <= maxModelLen) return;
  // Clients recognise an overflow by the words "maximum context length".
  const message =
    `This model's maximum context length is ${maxModelLen} tokens, but the request has at least ${inputTokens} ` +
    `input tokens and needs ${outputTokens} for output. Shorten the input or ask for fewer output tokens.`;
  throw new ApiError(400, message, 'input_tokens');
}
