import { seededRandom } from '../../../common/random.js';
import { exponential, inOrder, type Trace, type TraceRequest } from './trace.js';

interface Shape {
  readonly name: string;
  readonly conversationsPerSecond: number;
  /** The rest are means. */
  readonly systemPrompts: number;
  readonly systemTokens: number;
  readonly turns: number;
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly pauseMs: number;
}

export const chatShapes = {
  /** People: short turns with long pauses. */
  chat: {
    name: 'chat',
    conversationsPerSecond: 5,
    systemPrompts: 8,
    systemTokens: 1000,
    turns: 6,
    inputTokens: 250,
    outputTokens: 300,
    pauseMs: 25_000,
  },
  /** Coding agents: one large system prompt, and many quick turns that each add a tool's output. */
  agents: {
    name: 'agents',
    conversationsPerSecond: 0.7,
    systemPrompts: 1,
    systemTokens: 8000,
    turns: 20,
    inputTokens: 1200,
    outputTokens: 200,
    pauseMs: 3000,
  },
} satisfies Record<string, Shape>;

const blockTokens = 64;
const maxPromptTokens = 100_000;
const msPerOutputToken = 15;

/** Multi-turn conversations, in which each turn repeats all those before it. */
export function generateTrace(shape: Shape, { seconds = 600, seed = 1 } = {}): Trace {
  const random = seededRandom(seed);
  const around = (mean: number): number => Math.ceil(mean / 4 + exponential(0.75 * mean, random));
  let nextId = 0;
  const grow = (ids: number[], tokens: number): number[] => {
    while (ids.length < Math.ceil(tokens / blockTokens)) ids.push(nextId++);
    return ids;
  };
  const systemPrompts = Array.from({ length: shape.systemPrompts }, () => grow([], shape.systemTokens));

  const requests: TraceRequest[] = [];
  for (let startMs = 0; startMs < seconds * 1000; startMs += exponential(1000 / shape.conversationsPerSecond, random)) {
    const ids = [...(systemPrompts[Math.floor(random() * systemPrompts.length)] ?? [])];
    const session = `conversation-${requests.length}`;
    let [atMs, tokens] = [startMs, ids.length * blockTokens];
    for (let turns = around(shape.turns); turns > 0 && atMs < seconds * 1000 && tokens < maxPromptTokens; turns--) {
      const [promptTokens, outputTokens] = [tokens + around(shape.inputTokens), around(shape.outputTokens)];
      tokens = promptTokens + outputTokens;
      requests.push({ atMs, promptTokens, outputTokens, session, blockIds: [...grow(ids, tokens)] });
      atMs += outputTokens * msPerOutputToken + around(shape.pauseMs);
    }
  }
  return { name: `generated ${shape.name}`, blockTokens, requests: inOrder(requests) };
}
