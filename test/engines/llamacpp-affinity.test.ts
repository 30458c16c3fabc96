import OpenAI from 'openai';
import { expect, test } from 'vitest';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { startLlamaCpp } from '../harness/llamacpp.js';
import { inParallel } from '../harness/streams.js';

const [chats, turns] = [8, 5];

test("on multi-turn chats, three llama.cpp replicas' own counts show the gain over round-robin", async () => {
  const engines = await inParallel({ count: 3 }, () =>
    forThisTest(startLlamaCpp({ alias: 'tiny', slots: 8, contextTokens: 4096 })),
  );
  const gateway = await forThisTest(
    Gateway.start(
      undefined,
      engines.flatMap(({ url }) => ['--engine', url]),
    ),
  );
  const client = new OpenAI({ baseURL: `${gateway.url}/v1`, apiKey: gateway.key, maxRetries: 0 });

  async function cachedShare(profile: string) {
    const conversations = Array.from({ length: chats }, () => []);
    let [cached, prompt] = [0, 0];
    for (let turn = 0; turn < turns; turn++) {
      for (const [chat, messages] of conversations.entries()) {
        messages.push({ role: 'user', content: `${chat} ${profile} ${turn}. `.repeat(100).slice(0, 400) });
        const { choices, usage } = await client.chat.completions.create(
          { model: 'tiny', messages, max_tokens: 8 },
          { headers: { 'x-llmgw-profile': profile } },
        );
        messages.push({ role: 'assistant', content: choices[0].message.content });
        cached += usage.prompt_tokens_details.cached_tokens;
        prompt += usage.prompt_tokens;
      }
    }
    return cached / prompt;
  }

  const [roundRobin, byDefault] = [await cachedShare('debug'), await cachedShare('chat')];
  console.log(`cached prompt tokens: round-robin ${roundRobin.toFixed(3)}, default ${byDefault.toFixed(3)}`);
  // Five turns of one size can have at most 10 of their 15 parts cached.
  expect(byDefault).toBeGreaterThan(0.6);
  expect(byDefault).toBeGreaterThan(2 * roundRobin);
});
