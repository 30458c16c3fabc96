import { createHash } from 'node:crypto';
import { BYTES_PER_TOKEN, joinTokens, tokenize, type Tokens } from './tokens.js';

interface ChatMessage {
  readonly role: string;
  readonly content?: unknown;
  readonly tool_calls?: unknown;
}

export interface Chat {
  readonly messages: readonly ChatMessage[];
  readonly tools?: unknown;
}

const MEDIA_TOKENS = 576;
const MEDIA_TYPE = /image|audio|video|file/;
const END_OF_TURN = Int32Array.of(-1);

/**
 * Lays a chat out as a template would, ending where the assistant speaks. Each piece starts on a token boundary, so a
 * reply that is sent back has the tokens it was generated with. The result is cut short once it is past `maxTokens`.
 */
export function renderChat(chat: Chat, maxTokens: number): Tokens {
  const pieces: Tokens[] = [];
  let length = 0;
  for (const piece of piecesOf(chat)) {
    pieces.push(piece);
    length += piece.length;
    if (length > maxTokens) break;
  }
  return joinTokens(pieces);
}

function* piecesOf({ messages, tools }: Chat): Generator<Tokens> {
  if (tools) yield tokenize(JSON.stringify(tools));
  for (const { role, content, tool_calls } of messages) {
    yield tokenize(role);
    for (const part of Array.isArray(content) ? content : [content]) {
      if (part !== null && part !== undefined) yield renderPart(part);
    }
    if (tool_calls) yield tokenize(JSON.stringify(tool_calls));
    yield END_OF_TURN;
  }
  yield tokenize('assistant');
}

/** A part of unknown shape counts as its JSON, or as media if that is cheaper. */
function renderPart(part: unknown): Tokens {
  if (typeof part === 'string') return tokenize(part);
  const { type, text } = part as { readonly type?: unknown; readonly text?: unknown };
  if (typeof text === 'string') return tokenize(text);
  const json = JSON.stringify(part);
  const isMedia = (typeof type === 'string' && MEDIA_TYPE.test(type)) || json.length > MEDIA_TOKENS * BYTES_PER_TOKEN;
  if (!isMedia) return tokenize(json);
  return new Int32Array(MEDIA_TOKENS).fill(createHash('sha256').update(json).digest().readInt32LE());
}
