// Reads what the gateway needs from a body. Only `model` is required: the engine knows its own schema better.
// The result is plain data, so this can run on another thread.
import { type Api, generates } from '../../common/apis.js';
import type { Config } from '../../common/config/schema.js';
import { parseJson } from '../../common/json.js';
import { maxCount } from '../../common/usage-record.js';
import type { PrefixKey } from '../scheduling/prefix/blocks.js';
import { apiFields, capFields, promptFields, readWithEachDocument } from './api-fields.js';
import { steersEngine } from './engine-fields.js';
import { type Member, scanObject, valueOf } from './json-scan.js';
import { findForeignMedia } from './media.js';
import { prefixKeyOf } from './prefix-key.js';
import { quoted, type Refusal, refuse } from './refusal.js';
import { inheritedTokens } from './response-id.js';

interface Batch {
  readonly prompts: number;
  readonly sequences: number;
}

export interface InferenceRequest {
  readonly kind: 'request';
  readonly api: Api;
  readonly members: readonly Member[];
  readonly model: string;
  readonly streamed: boolean;
  /** Whether the client itself asked for usage in its stream. */
  readonly wantsUsage: boolean;
  readonly bodyBytes: number;
  /** Whether it holds inline images, audio or files. */
  readonly hasMedia: boolean;
  readonly estimatedPromptTokens: number;
  /** Its prompts times its choices, as the most lenient engine reads them. */
  readonly sequences: number;
  /** Only if it asks for more than one sequence. */
  readonly batch: Batch | undefined;
  /** What llama.cpp generates instead, if it is sent `n_cmpl`. */
  readonly llamaCppBatch: Batch | undefined;
  /** For each sequence. Engines differ on which of two caps counts, so this is the larger. */
  readonly maxOutputTokens: number | undefined;
  /** Whether every engine keeps to that. llama.cpp ignores a cap in quotes, and lets a -1 overrule another cap. */
  readonly isCapped: boolean;
  readonly prefix: PrefixKey;
  /** The client's name for its conversation or its own user, as JSON. */
  readonly user: string | undefined;
  /** Of a Responses request. */
  readonly storage?: { readonly kind: 'storage'; readonly isStored: boolean; readonly previousId?: string };
}

const fieldsWeActOn = new Set([
  ...['model', 'stream', 'stream_options', 'chat_template_kwargs', 'messages', 'n'],
  ...['store', 'previous_response_id', 'background', 'conversation'],
  ...capFields,
]);
const anyCaps = [...capFields, 'n_predict'];
const mediaFields = new Set(['messages', 'prompt', 'input', 'system', 'query', 'documents']);
/** Where these reach the engine, it keeps a separate cache for each value. */
const cacheScopeFields = ['cache_salt', 'extra_key', 'lora', 'lora_path'];
const maxModelBytes = 2048;
const maxUserBytes = 1024;
const maxCountBytes = 1024;
const largestCount = 10_000_000;
const bytesPerToken = 4;
const tokensPerMedium = 1024;

type Settings = Pick<Config['router'], 'media_hosts' | 'forward_fields'>;

export function readRequest(
  api: Api,
  body: Buffer,
  { media_hosts: mediaHosts, forward_fields }: Settings,
  cacheSalt = '',
): InferenceRequest | Refusal {
  const scan = scanObject(body);
  if (scan.kind === 'invalid') return refuse(400, 'invalid_json', `The body must be a JSON object: ${scan.reason}.`);

  // Parsers disagree on which duplicate wins, so the engine might act on a value that the gateway never saw.
  const fields = new Map<string, Buffer>();
  for (const member of scan.members) {
    if (!fieldsWeActOn.has(member.key) && !steersEngine(member.key)) continue;
    if (fields.has(member.key)) return refuse(400, 'duplicate_field', `The body has ${quoted(member.key)} twice.`);
    fields.set(member.key, valueOf(body, member));
  }

  // llama.cpp lets these overrule OpenAI's names, but only if they reach it.
  for (const key of ['n_predict', 'n_cmpl']) if (!forward_fields.includes(key)) fields.delete(key);

  const model = fields.get('model');
  if (model === undefined) return refuse(400, 'missing_model', 'The body must name a `model`.', 'model');
  if (!startsWith(model, '"') || model.length > maxModelBytes) return invalid('model', "a model's name, as a string");

  // An engine would read "true" or 1 as a stream, and that stream would go unmetered.
  const stream = fields.get('stream')?.toString('latin1', 0, 6) ?? 'null';
  if (!['true', 'false', 'null'].includes(stream)) return invalid('stream', 'true or false');

  // Engines disagree on whether "8" is eight choices or one, llama.cpp reads 2 ± 2³² as two, and the bill depends on it.
  for (const key of ['n', 'n_cmpl']) {
    const count = numberIn(fields.get(key)) ?? 1;
    if (count >= 0 && count <= largestCount) continue;
    return invalid(key, `a number from 0 to ${largestCount}, of at most ${maxCountBytes} characters`);
  }
  const [choices = 1, llamaCppChoices] = [numberIn(fields.get('n')), numberIn(fields.get('n_cmpl'))];

  const options = new Map<string, Map<string, Buffer>>();
  for (const key of ['stream_options', 'chat_template_kwargs']) {
    const value = fields.get(key);
    if (value === undefined || startsWith(value, 'null')) continue;
    const inner = scanObject(value);
    if (inner.kind === 'invalid') return invalid(key, 'a JSON object');
    options.set(key, new Map(inner.members.map((member) => [member.key, valueOf(value, member)])));
  }

  for (const member of scan.members) {
    const foreign =
      mediaHosts && mediaFields.has(member.key) && findForeignMedia(valueOf(body, member), mediaHosts, api);
    if (foreign) return foreign;
  }

  const valuesOf = (keys: readonly string[]): Buffer[] =>
    keys.flatMap((key) => scan.members.findLast((member) => member.key === key) ?? []).map((one) => valueOf(body, one));
  const own = apiFields[api];
  const capsIn = (keys: readonly string[]): number[] => keys.flatMap((key) => countIn(fields.get(key)) ?? []);
  const maxOutputTokens = capsIn([...own.caps, 'n_predict']).length > 0 ? Math.max(...capsIn(anyCaps)) : undefined;
  const promptLists = scan.members.filter(({ key }) => key === own.batch);
  const prompts = Math.max(1, ...promptLists.map(({ contents }) => contents.items));
  const batch = batchOf(promptLists.at(-1), choices);
  const names = [
    ...valuesOf(['prompt_cache_key', 'user']),
    api === 'messages' ? userIn(valuesOf(['metadata'])[0]) : undefined,
  ];
  const user = names.find((name) => startsWith(name, '"') && !startsWith(name, '""'));
  const storage = api === 'responses' ? storageOf(fields) : undefined;
  if (storage?.kind === 'refusal') return storage;

  return {
    kind: 'request',
    api,
    storage,
    members: scan.members,
    model: JSON.parse(model.toString()) as string,
    streamed: stream === 'true',
    wantsUsage: startsWith(options.get('stream_options')?.get('include_usage'), 'true'),
    bodyBytes: body.length,
    hasMedia: scan.members.some(({ contents }) => contents.media > 0),
    estimatedPromptTokens:
      api === 'count_tokens' ? 0 : estimatePromptTokens(scan.members, prompts, inheritedTokens(storage?.previousId)),
    batch: generates(api) && batch.sequences > 1 ? batch : undefined,
    llamaCppBatch: llamaCppChoices === undefined ? undefined : batchOf(promptLists.at(-1), llamaCppChoices),
    sequences: Math.min(prompts * Math.ceil(Math.max(1, choices, llamaCppChoices ?? 1)), largestCount),
    maxOutputTokens,
    isCapped: capsIn(own.caps).length > 0 && anyCaps.every((key) => (numberIn(fields.get(key)) ?? 1) >= 1),
    prefix: prefixKeyOf(
      [Buffer.from(cacheSalt), ...valuesOf(cacheScopeFields.filter((key) => forward_fields.includes(key)))],
      valuesOf(own.hasPrefix ? own.prompt : []),
    ),
    user: user?.toString('latin1', 0, maxUserBytes),
  };
}

function startsWith(value: Buffer | undefined, text: string): boolean {
  return value?.toString('latin1', 0, text.length) === text;
}

/** Some engines take a number in quotes too, and all take one that is padded with zeros. One too long to read counts as the largest. */
function countIn(value: Buffer | undefined): number | undefined {
  const isScalar = value !== undefined && !startsWith(value, '{') && !startsWith(value, '[');
  if (isScalar && value.length > maxCountBytes) return largestCount;
  const count = isScalar ? Math.ceil(Number(parseJson(value.toString()))) : 0;
  return count > 0 ? Math.min(count, largestCount) : undefined;
}

/** Undefined if it is not set, and NaN if it is set to anything but a JSON number. */
function numberIn(value: Buffer | undefined): number | undefined {
  if (value === undefined || startsWith(value, 'null')) return undefined;
  return value.length <= maxCountBytes ? Number(value.toString()) : NaN;
}

/** To llama.cpp, a list with a token id in it is one prompt. */
function batchOf(prompt: Member | undefined, choices: number): Batch {
  const prompts = prompt?.contents.otherItems === 0 ? Math.max(1, prompt.contents.items) : 1;
  return { prompts, sequences: Math.min(prompts * Math.max(1, Math.floor(choices)), largestCount) };
}

function invalid(field: string, expected: string): Refusal {
  return refuse(400, 'invalid_field', `\`${field}\` must be ${expected}.`, field);
}

/** Numbers in a prompt are token ids, and count one each. */
function estimatePromptTokens(members: readonly Member[], prompts: number, inherited: number): number {
  let tokens = inherited;
  for (const { key, contents } of members) {
    if (!promptFields.has(key)) continue;
    const once = contents.textBytes / bytesPerToken + contents.numbers + contents.media * tokensPerMedium;
    tokens += readWithEachDocument.includes(key) ? once * prompts : once;
  }
  return Math.min(Math.ceil(tokens), maxCount);
}

/** Anthropic's clients put the user in `metadata`. */
function userIn(metadata: Buffer | undefined): Buffer | undefined {
  const scan = metadata && scanObject(metadata);
  const member = scan?.kind === 'object' ? scan.members.find(({ key }) => key === 'user_id') : undefined;
  return metadata && member && valueOf(metadata, member);
}

/** The gateway could neither meter a reply that runs on alone, nor tell whose a conversation is. */
function storageOf(fields: ReadonlyMap<string, Buffer>): InferenceRequest['storage'] | Refusal {
  const isSet = (key: string): boolean =>
    fields.has(key) && !['null', 'false'].some((no) => startsWith(fields.get(key), no));
  const unsupported = ['background', 'conversation'].find(isSet);
  if (unsupported)
    return refuse(400, 'unsupported_field', `This gateway does not support \`${unsupported}\`.`, unsupported);
  const previous = startsWith(fields.get('previous_response_id'), 'null')
    ? undefined
    : fields.get('previous_response_id');
  if (previous && (!startsWith(previous, '"') || previous.length > maxUserBytes))
    return invalid('previous_response_id', "a response's id");
  return {
    kind: 'storage',
    isStored: !startsWith(fields.get('store'), 'false'),
    previousId: previous && (JSON.parse(previous.toString()) as string),
  };
}
