import { expect, test } from 'vitest';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { json, ScriptedEngine } from '../harness/scripted-engine.js';
import { inParallel } from '../harness/streams.js';

async function start(router = {}) {
  const engines = await inParallel({ count: 3 }, () => forThisTest(ScriptedEngine.start()));
  const endpoints = engines.map(({ url }, i) => ({ url, id: `${i}` }));
  const gateway = await forThisTest(Gateway.start({ router, models: [{ name: 'm', endpoints }] }));
  const send = async (fields: object, headers = {}) => {
    const response = await gateway.chat(fields, { headers });
    await response.text();
    return {
      replica: response.headers.get('x-llmgw-replica'),
      decision: response.headers.get('x-llmgw-cache-decision'),
    };
  };
  return { engines, gateway, send };
}

const turn = (text: unknown, role = 'user') => ({ role, content: `${text} `.repeat(500) });

test('a conversation returns to its replica, and the header and the metric say why', async () => {
  const { gateway, send } = await start();
  for (let chat = 0; chat < 12; chat++) {
    const first = await send({ messages: [turn(chat)] });
    expect(first.decision).toBe('miss_min_load');
    expect(await send({ messages: [turn(chat), turn('a', 'assistant'), turn('b')] })).toEqual({
      ...first,
      decision: 'hit',
    });
  }
  expect(await gateway.metric('llmgw_cache_decision_total', { model: 'm', decision: 'hit' })).toBe(12);
  expect(await gateway.metric('llmgw_prefix_match_ratio_count')).toBe(24);
});

test('a session keeps its replica, by header or by `user`, and sessions spread', async () => {
  const { send } = await start();
  const homes = new Set();
  for (let i = 0; i < 30; i++) {
    const [fields, headers] = i % 2 === 0 ? [{ user: `s${i}` }, {}] : [{}, { 'x-session-id': `s${i}` }];
    const first = await send(fields, headers);
    expect(await send({ ...fields, messages: ['other'] }, headers)).toEqual({ ...first, decision: 'session' });
    homes.add(first.replica);
  }
  expect(homes.size).toBe(3);
});

test('after a retry, the conversation follows the replica that really served it', async () => {
  const { engines, send } = await start({ cooldown_seconds: 0 });
  for (const engine of engines) {
    engine.script = (response, request) => {
      const isFirst = engines.flatMap(({ received }) => received).length === 1;
      json(isFirst ? 503 : 200, {})(response, request);
    };
  }
  const first = await send({ messages: [turn('a')] });
  expect(engines.filter(({ received }) => received.length > 0)).toHaveLength(2);
  for (let i = 0; i < 10; i++) expect(await send({ messages: [turn('a')] })).toEqual({ ...first, decision: 'hit' });
});

test.each([1, 50])('200 chats with one system prompt, %i at a time, are served by every replica', async (width) => {
  const { engines, send } = await start();
  const system = { role: 'system', content: 'Be brief. '.repeat(2000) };
  await inParallel({ count: 200, width }, (i) =>
    send({ messages: [system, { role: 'user', content: `${i} `.repeat(300) }] }),
  );
  for (const { received } of engines) expect(received.length).toBeGreaterThan(25);
});
