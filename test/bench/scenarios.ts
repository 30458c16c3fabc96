import type { Contender } from './contenders/contender.js';
import { direct } from './contenders/direct.js';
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
  readonly title: string;
  readonly compares: 'contenders' | 'reply-lengths';
  /** The engines' time for a token. 0 is flat out. */
  readonly tokenMs: number;
  readonly contenders: readonly Contender[];
  readonly traffic: readonly Traffic[];
}

const promptBytes = 2048;
const contenders = [direct, plainEnvoy, llmgw];

// At a lower rate the picker's background would dominate. At this one, long streams take half of the engines' core.
const stream = { promptBytes, isStreamed: true, perSecond: 10 };
export const replyLengths = {
  short: { ...stream, name: '20 tokens', tokens: 20 },
  long: { ...stream, name: '2,000 tokens', tokens: 2000 },
  idle: { ...stream, name: 'no requests', tokens: 0, perSecond: 0 },
} satisfies Record<string, Traffic>;

export const scenarios: readonly Scenario[] = [
  {
    name: 'short',
    title: '2 KB prompt, short reply, not streamed',
    compares: 'contenders',
    tokenMs: 0,
    contenders,
    traffic: [{ name: '16 tokens', promptBytes, tokens: 16, isStreamed: false, perSecond: 100 }],
  },
  {
    name: 'streamed',
    title: '2 KB prompt, 500 tokens streamed',
    compares: 'contenders',
    tokenMs: 5,
    contenders,
    traffic: [{ name: '500 tokens', promptBytes, tokens: 500, isStreamed: true, perSecond: 8 }],
  },
  {
    name: 'length',
    title: 'Picker CPU by length of stream',
    compares: 'reply-lengths',
    tokenMs: 0.2,
    contenders: [llmgw],
    traffic: Object.values(replyLengths),
  },
];

/** The same requests, without the wait for tokens at a real pace. */
export function hurried(scenario: Scenario): Scenario {
  return { ...scenario, tokenMs: Math.min(scenario.tokenMs, 0.5) };
}
