import type { Contender } from './contenders/contender.js';
import { direct } from './contenders/direct.js';
import { floor } from './contenders/floor.js';
import { llmgw } from './contenders/llmgw.js';
import { plainEnvoy } from './contenders/plain-envoy.js';
import type { RequestShape } from './load/client.js';

export interface Traffic extends RequestShape {
  readonly name: string;
  readonly perSecond: number;
}

/** Every contender meets every kind of traffic, on the same engines. */
export interface Scenario {
  readonly name: string;
  readonly compares: 'contenders' | 'reply-lengths';
  /** The engines' time for a token. 0 is flat out. */
  readonly tokenMs: number;
  /** It gets this many rounds even if fewer are asked for. */
  readonly minRounds?: number;
  readonly contenders: readonly Contender[];
  readonly traffic: readonly Traffic[];
}

const promptBytes = 2048;

export const traffic = {
  short: { name: '2 KB prompt, short reply', promptBytes, tokens: 16, isStreamed: false, perSecond: 100 },
  busy: { name: '2 KB prompt, short stream', promptBytes, tokens: 16, isStreamed: true, perSecond: 200 },
  embeddings: {
    ...{ name: '64 embeddings of 1,024 numbers', promptBytes: 16_384, tokens: 0, isStreamed: false, perSecond: 8 },
    embeddings: { inputs: 64, dimensions: 1024 },
  },
  streamed: { name: '2 KB prompt, 500 tokens streamed', promptBytes, tokens: 500, isStreamed: true, perSecond: 8 },
  large: {
    name: '400 KB prompt, 1,000 tokens streamed',
    promptBytes: 409_600,
    tokens: 1000,
    isStreamed: true,
    perSecond: 3,
  },
} satisfies Record<string, Traffic>;

// At a lower rate the picker's background would dominate. At this one, long streams take half of the engines' core.
const stream = { promptBytes, isStreamed: true, perSecond: 10 };
export const replyLengths = {
  short: { ...stream, name: '20 tokens', tokens: 20 },
  long: { ...stream, name: '2,000 tokens', tokens: 2000 },
  idle: { ...stream, name: 'no requests', tokens: 0, perSecond: 0 },
} satisfies Record<string, Traffic>;

export function scenariosWith(peers: readonly Contender[]): Scenario[] {
  const { short, busy, embeddings, streamed, large } = traffic;
  const comparison = { compares: 'contenders', contenders: [direct, plainEnvoy, floor, llmgw, ...peers] } as const;
  return [
    { name: 'short', ...comparison, tokenMs: 0, traffic: [short, busy, embeddings] },
    { name: 'streamed', ...comparison, tokenMs: 5, traffic: [streamed, large] },
    {
      name: 'length',
      compares: 'reply-lengths',
      tokenMs: 0.2,
      // Its ratio can fail the run, and rounds differ by more than its margin.
      minRounds: 15,
      contenders: [llmgw],
      traffic: Object.values(replyLengths),
    },
  ];
}

/** The same requests, without the wait for tokens at a real pace. */
export function hurried(scenario: Scenario): Scenario {
  return { ...scenario, tokenMs: Math.min(scenario.tokenMs, 0.5), minRounds: 1 };
}
