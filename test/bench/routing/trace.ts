import type { Random } from '../../../common/random.js';

/** A request without its text. Two requests share a prefix as far as they share block ids. */
export interface TraceRequest {
  readonly atMs: number;
  readonly promptTokens: number;
  readonly outputTokens: number;
  /** They may run on into the output. */
  readonly blockIds: readonly number[];
  readonly session?: string;
}

export interface Trace {
  readonly name: string;
  readonly blockTokens: number;
  /** In order of arrival. */
  readonly requests: readonly TraceRequest[];
}

const bytesPerToken = 4;

/** A chat whose text repeats exactly where the block ids do. */
export function bodyOf(
  { promptTokens, outputTokens, blockIds }: Omit<TraceRequest, 'atMs'>,
  blockTokens: number,
): Buffer {
  const text = Buffer.allocUnsafe(promptTokens * bytesPerToken);
  const blockBytes = blockTokens * bytesPerToken;
  for (let start = 0; start < text.length; start += blockBytes) {
    text.fill(`${blockIds[start / blockBytes]} `, start, Math.min(start + blockBytes, text.length));
  }
  const head = `{"model":"m","stream":true,"max_tokens":${outputTokens},"messages":[{"role":"user","content":"`;
  return Buffer.concat([Buffer.from(head), text, Buffer.from('"}]}')]);
}

export function exponential(mean: number, random: Random): number {
  return -mean * Math.log(1 - random());
}

export function inOrder(requests: readonly TraceRequest[]): TraceRequest[] {
  return requests.toSorted((a, b) => a.atMs - b.atMs);
}
