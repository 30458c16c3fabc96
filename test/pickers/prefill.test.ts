import { expect, test } from 'vitest';
import { Admin, levelsOf } from '../harness/admin.js';
import { forThisTest } from '../harness/lifetime.js';
import { ScriptedEngine } from '../harness/scripted-engine.js';
import { Stores, Trio } from '../harness/trio.js';

test(
  'a client that leaves during a prefill is charged once, whichever picker Envoy reports it to',
  { timeout: 180_000 },
  async () => {
    const [stores, prefill, decode] = await Promise.all([
      forThisTest(Stores.start()),
      forThisTest(ScriptedEngine.start()),
      forThisTest(ScriptedEngine.start()),
    ]);
    const endpoints = Object.entries({ prefill, decode }).map(([role, { url }]) => ({
      id: role,
      role,
      url,
      engine: 'vllm',
      fabric: 'a',
    }));
    const models = [{ name: 'm', disaggregation: { min_prompt_tokens: 200 }, endpoints }];
    const trio = await forThisTest(Trio.start(stores, { models }));
    const [{ gateway }, count] = [trio, 9];
    const admin = new Admin(gateway.announced);
    const key = await admin.createKey({ tpm: 1_000_000, concurrency: count });

    for (let i = 0; i < count; i++) {
      const leaving = new AbortController();
      prefill.script = () => leaving.abort();
      const messages = [{ role: 'user', content: `${i}`.repeat(2000) }];
      await expect(
        gateway.chat({ messages, max_tokens: 1000 }, { ...key.sending, signal: leaving.signal }),
      ).rejects.toThrow();
    }

    await expect.poll(() => trio.total('llmgw_request_endings_total', { ending: 'cancelled' })).toBe(count);
    await expect.poll(() => trio.total('llmgw_tokens_total', { model: 'm', direction: 'prompt' })).toBe(count * 501);
    await expect.poll(() => gateway.logs({ msg: 'prefill abandoned', prompt_tokens: 501 })).toHaveLength(count);
    await expect
      .poll(async () => (await levelsOf(gateway, key))[0])
      .toMatchObject({ tpm: { used: count * 501 }, concurrency: { used: 0 } });
    await expect.poll(() => trio.total('llmgw_endpoint_inflight')).toBe(0);
    await expect.poll(() => admin.usage()).toMatchObject({ requests: count, prompt_tokens: count * 501 });
    for (const { headers } of prefill.received)
      expect(await admin.json('request', `${headers['x-request-id']}`)).toMatchObject({
        ending: 'cancelled',
        replica: 'prefill',
      });
  },
);
