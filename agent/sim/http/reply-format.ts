import { randomUUID } from 'node:crypto';
import { BYTES_PER_TOKEN } from '../text/tokens.js';
import type { Generation } from './requests.js';

export interface Choice {
  readonly index: number;
  readonly promptTokens: number;
  /** The whole reply. It is ASCII, and needs no escaping in JSON. */
  readonly text: string;
}

export interface Usage {
  readonly promptTokens: number;
  readonly completionTokens: number;
  readonly cachedTokens: number;
}

export function newId(prefix: string): string {
  return `${prefix}-${randomUUID().replaceAll('-', '').slice(-16)}`;
}

export function unixSeconds(): number {
  return Math.floor(Date.now() / 1000);
}

export function formatUsage({ promptTokens, completionTokens, cachedTokens }: Usage): object {
  return {
    prompt_tokens: promptTokens,
    total_tokens: promptTokens + completionTokens,
    completion_tokens: completionTokens,
    prompt_tokens_details: { cached_tokens: cachedTokens },
  };
}

const FINGERPRINT = 'llmgw-sim';

/** One reply in vLLM's wire format. Token events are joined from ready-made strings, as they are most of the work. */
export class ReplyFormat {
  private readonly isChat: boolean;
  private readonly envelope: object;
  private readonly eventStart: string;

  constructor(
    private readonly generation: Generation,
    model: string,
  ) {
    this.isChat = generation.api === 'chat';
    const chatObject = generation.stream ? 'chat.completion.chunk' : 'chat.completion';
    this.envelope = {
      id: newId(this.isChat ? 'chatcmpl' : 'cmpl'),
      object: this.isChat ? chatObject : 'text_completion',
      created: unixSeconds(),
      model,
    };
    this.eventStart = `data: ${JSON.stringify(this.envelope).slice(0, -1)},"choices":[{"index":`;
  }

  /** The event that opens a chat's choice. A completion has none. */
  roleEvent(choice: Choice): string | undefined {
    if (!this.isChat) return undefined;
    const delta = '"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null';
    return `${this.eventStart}${choice.index},${delta}}]${this.runningUsage(choice, 0)}}\n\n`;
  }

  /** The event for a choice's newest token. The last one also carries the finish reason. */
  tokenEvent(choice: Choice, generated: number): string {
    const end = generated * BYTES_PER_TOKEN;
    const word = choice.text.slice(end - BYTES_PER_TOKEN, end);
    const content = this.isChat ? `"delta":{"content":"${word}"}` : `"text":"${word}"`;
    const reason = end < choice.text.length ? 'null' : `"${this.generation.finishReason}","stop_reason":null`;
    const fields = `${content},"logprobs":null,"finish_reason":${reason},"token_ids":null`;
    return `${this.eventStart}${choice.index},${fields}}]${this.runningUsage(choice, generated)}}\n\n`;
  }

  usageEvent(usage: Usage): string {
    return `data: ${JSON.stringify(this.wholeReply([], usage))}\n\n`;
  }

  wholeReply(choices: readonly Choice[], usage: Usage): object {
    return {
      ...this.envelope,
      choices: choices.map(({ index, text }) => ({
        index,
        ...(this.isChat ? { message: { role: 'assistant', content: text, refusal: null } } : { text }),
        logprobs: null,
        finish_reason: this.generation.finishReason,
        stop_reason: null,
      })),
      usage: formatUsage(usage),
      system_fingerprint: FINGERPRINT,
    };
  }

  private runningUsage({ promptTokens }: Choice, generated: number): string {
    if (this.generation.streamUsage !== 'continuous') return '';
    const total = promptTokens + generated;
    return `,"usage":{"prompt_tokens":${promptTokens},"total_tokens":${total},"completion_tokens":${generated}}`;
  }
}
