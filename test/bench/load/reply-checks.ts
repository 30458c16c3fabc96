// What is wrong with a reply's body, if it is not whole.
import type { Outcome, RequestShape } from './client.js';

export function problemWith(body: string, { tokens, isStreamed, embeddings }: RequestShape): string | undefined {
  if (isStreamed && !body.endsWith('data: [DONE]\n\n')) return 'no [DONE] at the end';
  // A gateway may write the events anew, so only those that carry text are counted.
  if (isStreamed) return mismatch(body.match(/"content": ?"[^"]/g)?.length, tokens, 'tokens');
  try {
    const reply: Reply = JSON.parse(body);
    if (!embeddings) return mismatch(reply.usage?.completion_tokens, tokens, 'tokens');
    const whole = reply.data?.filter(({ embedding }) => embedding.length === embeddings.dimensions);
    return mismatch(whole?.length, embeddings.inputs, 'vectors');
  } catch {
    return 'not a JSON object';
  }
}

interface Reply {
  readonly usage?: { readonly completion_tokens?: number };
  readonly data?: readonly { readonly embedding: readonly number[] }[];
}

function mismatch(found: number | undefined, wanted: number, what: string): string | undefined {
  return found === wanted ? undefined : `${found ?? 'no'} ${what} in place of ${wanted}`;
}

export function requireWhole(outcomes: readonly Outcome[]): void {
  for (const one of outcomes) if (one.kind === 'incomplete') throw new Error(`a reply was incomplete: ${one.problem}`);
}
