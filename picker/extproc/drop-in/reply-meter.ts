// Does in the picker what `envoy/meter/` does in Envoy, and notes what it sees under the same names.
import type { JsonObject } from '@bufbuild/protobuf';
import { z } from 'zod';
import { parseJson } from '../../../common/json.js';
import { isChatLike } from '../../openai/api-fields.js';
import { scanObject, valueOf } from '../../openai/json-scan.js';
import { splice } from '../../openai/splice.js';
import type { Route } from '../step.js';

export interface ReplyMeter {
  readonly seen: JsonObject;
  /** Returns what the client gets in the chunk's place. */
  read(chunk: Buffer, isLast: boolean): Buffer;
}

/** A longer reply, or event, passes unread, and the usage is estimated. */
const maxReadBytes = 64 * 2 ** 20;

export class WholeMeter implements ReplyMeter {
  readonly seen: JsonObject = {};
  #chunks: Buffer[] = [];
  #bytes = 0;

  read(chunk: Buffer, isLast: boolean): Buffer {
    this.#bytes += chunk.length;
    if (this.#bytes > maxReadBytes) this.#chunks = [];
    else this.#chunks.push(chunk);
    if (!isLast) return chunk;
    const body = Buffer.concat(this.#chunks.splice(0));
    const scan = scanObject(body);
    const usage = scan.kind === 'object' && scan.members.find(({ key }) => key === 'usage');
    if (usage) this.seen.usage = valueOf(body, usage).toString();
    return chunk;
  }
}

const anyObject = z.looseObject({}).optional().catch(undefined);
const holder = z.object({ usage: anyObject, error: anyObject }).optional().catch(undefined);
const event = z.object({
  type: z.string().catch(''),
  object: z.unknown().optional(),
  error: z.looseObject({}).nullish().catch({}),
  choices: z.array(z.unknown()).catch([]),
  usage: anyObject,
  message: holder,
  response: holder,
});

const maxNameBytes = 96;
const lastEvents = ['message_stop', 'response.completed', 'response.incomplete'];
const truncated = {
  message: 'The engine ended its reply before it was complete.',
  type: 'server_error',
  param: null,
  code: 'engine_truncated',
};

/** It passes whole lines only. */
export class StreamMeter implements ReplyMeter {
  readonly seen: JsonObject = {};
  #partial: Buffer[] = [];
  #partialBytes = 0;
  #dropsBlank = false;
  #eventName: string | undefined;
  #events = 0;
  #bytes = 0;

  constructor(
    private readonly route: Pick<Route, 'api' | 'withholdsUsage'>,
    private readonly onFirstToken: () => void,
  ) {}

  read(chunk: Buffer, isLast: boolean): Buffer {
    const output: Buffer[] = [];
    let at = 0;
    for (let end; (end = chunk.indexOf('\n', at) + 1) > 0; at = end)
      output.push(this.#endLine(chunk.subarray(at, end)));
    this.#partial.push(chunk.subarray(at));
    this.#partialBytes += chunk.length - at;
    if (isLast || this.#partialBytes > maxReadBytes) output.push(this.#endLine(Buffer.alloc(0)));
    if (isLast && !this.seen.done && this.seen.broken_after === undefined) output.push(this.#truncation());

    const passed = Buffer.concat(output);
    this.#bytes += passed.length;
    if (this.#events === 0) return passed;
    if (this.seen.first_token_us === undefined) this.onFirstToken();
    this.seen.first_token_us ??= String(Date.now() * 1000);
    this.seen.progress = `${this.#events} ${this.#bytes}`;
    return passed;
  }

  #endLine(rest: Buffer): Buffer {
    const line = Buffer.concat([...this.#partial, rest]);
    const isBlank = line.length <= 2 && line.toString().trim() === '';
    const isDropped = this.#dropsBlank && isBlank;
    const name = /^event: ?(\S*)/.exec(line.toString('latin1', 0, maxNameBytes))?.[1];
    if (isBlank || name !== undefined) this.#eventName = name;
    this.#partial = [];
    this.#partialBytes = 0;
    this.#dropsBlank = false;
    if (isDropped) return Buffer.alloc(0);
    return line.toString('latin1', 0, 5) === 'data:' ? this.#readData(line) : line;
  }

  #readData(line: Buffer): Buffer {
    const [{ seen }, text] = [this, line.toString('utf8', 5).trim()];
    const json = parseJson(text);
    // llama.cpp's error on Messages says what it is only in the event's name. A chat's clients ignore names.
    const isNamedError = this.#eventName === 'error' && !isChatLike(this.route.api);
    const data = event.safeParse(json).data;
    if (text === '[DONE]' || lastEvents.includes(data?.type ?? '')) seen.done = true;
    if (!data && isNamedError) this.#fail({});
    if (!data) return line;
    const counts = data.usage ?? data.response?.usage;
    if (counts) seen.usage = JSON.stringify(counts);
    if (data.message?.usage) seen.opening_usage = JSON.stringify(data.message.usage);

    if (isNamedError || data.error || [data.object, data.type].includes('error') || data.type === 'response.failed') {
      this.#fail(data.response ? (data.response.error ?? {}) : (holder.parse(json)?.error ?? json));
    } else if (
      isChatLike(this.route.api) ? !counts || data.choices.length > 0 : /(?<!^message_)delta$/.test(data.type)
    ) {
      this.#events++;
    }
    if (!counts || !this.route.withholdsUsage || data.error) return line;
    this.#dropsBlank = data.choices.length === 0;
    return this.#dropsBlank ? Buffer.alloc(0) : withoutUsage(line);
  }

  #fail(error: unknown): void {
    this.seen.failure = JSON.stringify(error);
    this.seen.broken_after = this.#events;
  }

  #truncation(): Buffer {
    this.seen.broken_after = this.#events;
    const data = `data: ${JSON.stringify({ type: 'error', error: truncated })}\n\n`;
    return Buffer.from(`\n\n${isChatLike(this.route.api) ? '' : 'event: error\n'}${data}`);
  }
}

/** llama.cpp's last completion event holds both the usage and the finish reason. */
function withoutUsage(line: Buffer): Buffer {
  const json = line.subarray('data:'.length);
  const scan = scanObject(json);
  if (scan.kind !== 'object') return line;
  return Buffer.concat([
    Buffer.from('data: '),
    splice(json, scan.members, new Map([['usage', null]])),
    Buffer.from('\n'),
  ]);
}
