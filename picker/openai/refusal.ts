import { errorTypeOf, type OpenAiError } from '../../common/openai-error.js';

/** The gateway's own answer to a request that no engine will see. */
export interface Refusal {
  readonly kind: 'refusal';
  readonly status: number;
  readonly error: OpenAiError & { readonly code: string };
  readonly retryAfterSeconds?: number;
  readonly headers?: Readonly<Record<string, string>>;
}

export function refuse(status: number, code: string, message: string, param: string | null = null): Refusal {
  return { kind: 'refusal', status, error: { message, type: errorTypeOf(status), param, code } };
}

/** A client's text, fit to be repeated in a message. */
export function quoted(text: string): string {
  return `\`${text.length > 100 ? `${text.slice(0, 100)}…` : text}\``;
}
