import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cluster, type ReplicaRow, simModel } from '../harness/cluster.js';
import { sendSignal } from '../harness/signal.js';

let cluster: Cluster;

beforeAll(async () => {
  const profile = { engine: 'sim', gpu_class: 'h100-80g' };
  const models = [
    {
      ...simModel('m', 2, { kv_events: true, args: ['--kv-tokens', '4096'] }),
      adapters: [{ name: 'tuned', path: '/tuned' }],
    },
    {
      name: 'paired',
      scaling: { min: 2 },
      disaggregation: { min_prompt_tokens: 100 },
      profiles: ['prefill', 'decode'].map((role) => ({ ...profile, name: role, role })),
    },
  ];
  cluster = await Cluster.start(models, [], {}, { prefix: { kv_events: { tokenize_timeout: '2s' } } });
}, 120_000);
afterAll(() => cluster.stop());

const chatOf = (letter: string, tokens = 1000) => ({
  messages: [{ role: 'user', content: letter.repeat(4 * tokens) }],
  max_tokens: 1,
});
const setFaults = ({ url }: ReplicaRow, faults: object) =>
  fetch(`${url}/sim/faults`, { method: 'PUT', body: JSON.stringify(faults) });

/** Behind the picker's back. */
async function direct({ url, nodes, id }: ReplicaRow, chat: object) {
  const headers = { authorization: `Bearer ${cluster.engineKey(nodes[0], id)}` };
  const response = await fetch(`${url}/v1/chat/completions`, { method: 'POST', headers, body: JSON.stringify(chat) });
  expect(response.status, await response.text()).toBe(200);
}

/** Undefined while the picker has no precise index of it. */
async function keysOn({ id }: ReplicaRow) {
  const [, count] =
    new RegExp(`^llmgw_kv_index_keys.*"${id}".* (\\d+)$`, 'm').exec(await cluster.gateway.metricsText()) ?? [];
  return count && Number(count);
}

async function routeOf(chat: object) {
  const response = await cluster.gateway.chat(chat);
  const { usage } = await response.json();
  return [response.headers.get('x-llmgw-cache-decision'), usage.prompt_tokens_details.cached_tokens > 900];
}

test('the picker learns what engines store and evict behind its back, even from events that were dropped', async () => {
  const [a, b] = await cluster.settled('m');
  await expect.poll(() => Promise.all([a, b].map(keysOn))).toEqual([0, 0]);
  await direct(a, chatOf('a'));
  await setFaults(b, { drop_kv_events: true });
  await direct(b, chatOf('b'));
  await expect.poll(() => Promise.all([a, b].map(keysOn))).toEqual([15, 15]);
  expect([await routeOf(chatOf('a')), await routeOf(chatOf('b'))]).toEqual(Array(2).fill(['hit', true]));

  await direct(a, chatOf('z', 4080));
  await expect.poll(() => keysOn(a)).toBe(63);
  expect(await routeOf(chatOf('a'))).toEqual(['miss_min_load', false]);
  expect(await routeOf({ ...chatOf('b'), model: 'tuned' })).toEqual(['miss_min_load', false]);
  // So short a request ends before its events arrive.
  await expect.poll(() => routeOf({ ...chatOf('b'), model: 'tuned' })).toEqual(['hit', true]);
  expect(await cluster.gateway.metric('llmgw_tokenize_total', { result: 'remembered' })).toBeGreaterThan(0);
});

test("a stream's prompt is tokenized too, though SGLang's route refuses a stream", async () => {
  const asked = () => cluster.gateway.metric('llmgw_tokenize_total', { result: 'asked' });
  const before = await asked();
  const response = await cluster.gateway.chat({
    ...chatOf('s'),
    stream: true,
    stream_options: { include_usage: true },
  });
  expect(await response.text()).toContain('[DONE]');
  expect(await asked()).toBe(before + 1);
});

test("a rate limit reserves the engine's count, and the estimate if that does not come in time", async () => {
  const { key } = await cluster.admin.json('keys', 'create', '--name', 'tight', '--tpm', '500');
  // The simulator counts an image as 576 tokens, and the estimate sees only a short URL.
  const chat = (n: number) => ({
    messages: [{ role: 'user', content: [{ type: 'image_url', image_url: { url: `${n}` } }] }],
  });
  const statusOf = async (n: number) =>
    (await cluster.gateway.chat(chat(n), { headers: { authorization: `Bearer ${key}` } })).status;
  expect(await statusOf(1)).toBe(429);
  const twoPrompts = {
    model: 'm',
    prompt: 'x'.repeat(4000),
    messages: [{ role: 'user', content: 'x' }],
    max_tokens: 1,
  };
  expect(
    (await cluster.gateway.post('/v1/completions', twoPrompts, { headers: { authorization: `Bearer ${key}` } })).status,
  ).toBe(429);
  const replicas = await cluster.replicas('m');
  for (const replica of replicas) await setFaults(replica, { hang_tokenize: true });
  expect(await statusOf(2)).toBe(200);
  for (const replica of replicas) await setFaults(replica, {});
});

test('the index goes with an agent or control and is rebuilt with it, and begins empty on a new engine', async () => {
  const [a, b] = await cluster.replicas('m');
  await direct(a, chatOf('y', 4080));
  await expect.poll(() => keysOn(a)).toBe(63);
  for (const pid of [() => cluster.agentPid(a.nodes[0]), () => cluster.gateway.pidOf('control')]) {
    const [victim, supervisor] = [pid(), cluster.gateway.command.pid];
    // It would restart the victim at once, and the test might miss the gap.
    sendSignal(supervisor, 'SIGSTOP');
    try {
      process.kill(victim, 'SIGKILL');
      await expect.poll(() => keysOn(a)).toBeUndefined();
    } finally {
      process.kill(supervisor, 'SIGCONT');
    }
    await expect.poll(() => keysOn(a), { timeout: 40_000 }).toBe(63);
  }
  process.kill((await cluster.engines()).find(({ replica }) => replica === a.id).pid, 'SIGKILL');
  const successor = (await cluster.settled('m', ({ id }) => id !== a.id)).find(({ id }) => id !== b.id);
  await expect.poll(() => keysOn(successor)).toBe(0);
}, 150_000);

test('a pair is placed on one fabric, and serves a long prompt together', async () => {
  const replicas = await cluster.settled('paired');
  expect(replicas.map(({ fabric }) => fabric)).toEqual(Array(2).fill(replicas[0].fabric ?? 'some fabric'));
  const { headers } = await cluster.gateway.chat({ ...chatOf('p'), model: 'paired' });
  const prefill = replicas.find(({ id }) => id === headers.get('x-llmgw-prefill-replica'));
  expect(await (await fetch(`${prefill?.url}/sim/stats`)).json()).toMatchObject({ handed_over: 1 });
});
