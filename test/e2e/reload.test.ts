import { expect, test } from 'vitest';
import { hashApiKey } from '../../common/api-key.js';
import { verdictOf } from '../harness/admin.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { ScriptedEngine, startStream, succeeds, tokenEvent } from '../harness/scripted-engine.js';
import { inParallel, StreamReader } from '../harness/streams.js';

const serving = ({ url }: ScriptedEngine, id = 'a') => ({ models: [{ name: 'm', endpoints: [{ url, id }] }] });

async function start() {
  const engine = await forThisTest(ScriptedEngine.start());
  return { engine, gateway: await forThisTest(Gateway.start(serving(engine))) };
}

test('a broken config changes nothing, is reported with its line, and gives way to the next good one', async () => {
  const { engine, gateway } = await start();
  const broken = [
    ['router:\n  retries: 1\n', /llmgw\.yaml:1: `models` is missing/],
    ['', /`models` is missing/],
    ['models: []\n', /at least one model/],
    ['models:\n  - name: m\n    endpoints:\n      - url: "http://127', /llmgw\.yaml:4: not valid YAML/],
    [
      `auth: none\nmodels:\n  - name: m\n    endpoints: [{url: "${engine.url}", api_key_env: UNSET}]\n`,
      /:4: .*api_key_env/,
    ],
  ] as const;

  for (const [text, cause] of broken) {
    await gateway.reconfigure(text);
    expect(gateway.logs({ level: 'error' }).at(-1)?.cause).toMatch(cause);
    expect(await gateway.metric('llmgw_config_rejected')).toBe(1);
    expect((await gateway.chat()).status).toBe(200);
    expect((await fetch(`${gateway.url}/v1/models`)).status).toBe(401);
  }

  await gateway.reconfigure(serving(engine, 'renamed'));
  expect(await gateway.metric('llmgw_config_rejected')).toBe(0);
  expect((await gateway.chat()).headers.get('x-llmgw-replica')).toBe('renamed');
});

test('a picker that restarts while the config is broken serves the last good one', async () => {
  const { engine, gateway } = await start();
  await gateway.reconfigure(serving(engine, 'latest'));
  await gateway.reconfigure('models:');
  process.kill(gateway.process('picker').pid, 'SIGKILL');
  await expect.poll(() => gateway.logs({ msg: 'picker ready' })).toHaveLength(2);
  await expect.poll(async () => (await gateway.chat()).headers.get('x-llmgw-replica')).toBe('latest');
  expect(await gateway.metric('llmgw_config_rejected')).toBe(1);
});

test('keys come and go without a restart', async () => {
  const { engine, gateway } = await start();
  const status = async () => (await gateway.chat({}, { headers: { authorization: 'Bearer sk-new' } })).status;
  await gateway.reconfigure({ ...serving(engine), keys: [{ name: 'new', sha256: hashApiKey('sk-new') }] });
  expect(await status()).toBe(200);
  await gateway.reconfigure(serving(engine));
  expect(await status()).toBe(401);
});

const onlyRerank = { routes: ['/v1/rerank'] };

test.each([
  ['new `routes`', 'm', onlyRerank, ['route_not_served', 'served']],
  ["a fallback's new `routes`", 'down', onlyRerank, ['no_endpoint', 'served']],
  ["a key's loss of a model", 'm', { allowed: ['down'] }, ['model_not_allowed', 'model_not_allowed']],
  ["a key's loss of a model, but not of its fallback", 'down', { allowed: ['m'] }, Array(2).fill('model_not_allowed')],
  ["a key's loss of a fallback", 'down', { allowed: ['down'] }, ['no_endpoint', 'no_endpoint']],
])('requests that are already queued are held to %s', async (_, model, change, verdicts) => {
  const engine = await forThisTest(ScriptedEngine.start());
  const gone = await forThisTest(ScriptedEngine.start());
  const configWith = ({ routes, allowed } = {}) => ({
    keys: [{ name: 'k', sha256: hashApiKey('sk-k'), models: allowed }],
    router: { admission: { target_waiting_per_replica: 0.5 } },
    models: [
      { name: 'm', routes, endpoints: [{ url: engine.url, max_concurrency: 1 }] },
      { name: 'down', fallbacks: ['m'], endpoints: [{ url: gone.url }] },
    ],
  });
  const gateway = await forThisTest(Gateway.start(configWith(), []));
  const sending = { headers: { authorization: 'Bearer sk-k' } };
  await gone.stop();
  await expect.poll(() => gateway.metric('llmgw_endpoint_state', { state: 'unreachable' })).toBe(1);
  let finish;
  engine.script = (response, request) => (finish = () => succeeds(response, request));
  const running = verdictOf(gateway.chat({}, sending));
  await expect.poll(() => engine.received.length).toBe(1);
  engine.script = succeeds;
  const chat = { model, messages: [{ role: 'user', content: 'A long story. '.repeat(500) }] };
  const queued = [gateway.chat(chat, sending), gateway.post('/v1/rerank', { model }, sending)].map(verdictOf);
  await expect.poll(() => gateway.metric('llmgw_admission_queue_depth')).toBe(2);

  await gateway.reconfigure(configWith(change));
  finish();
  expect(await Promise.all([running, ...queued])).toEqual(['served', ...verdicts]);
  expect(engine.received).toHaveLength(1 + verdicts.filter((one) => one === 'served').length);
  await expect.poll(() => gateway.metric('llmgw_endpoint_inflight')).toBe(0);

  await gateway.reconfigure(configWith());
  expect((await gateway.chat(chat, sending)).headers.get('x-llmgw-cache-decision')).toBe('miss_min_load');
});

test("a change to Envoy's settings is reported as needing a restart", async () => {
  const { engine, gateway } = await start();
  await gateway.reconfigure({ ...serving(engine), gateway: { max_body_size: '1KiB' } });
  expect(gateway.logs({ level: 'warn' })).toMatchObject([{ sections: ['gateway'] }]);
  expect((await gateway.chat({ prompt: 'x'.repeat(2000) })).status).toBe(200);
});

test('replacing every engine under load fails no request', async () => {
  const { gateway } = await start();
  const engines = await inParallel({ count: 4 }, () => forThisTest(ScriptedEngine.start()));
  const statuses = new Set();
  let replacing = true;
  const load = inParallel({ count: 4 }, async () => {
    while (replacing) statuses.add((await gateway.chat()).status);
  });
  for (const engine of engines) {
    await gateway.reconfigure(serving(engine));
    await expect.poll(() => engine.received.length).toBeGreaterThan(0);
  }
  replacing = false;
  await load;
  expect([...statuses]).toEqual([200]);
  await expect.poll(() => gateway.envoyStat('cluster.engines.membership_total')).toBe(1);
});

test('a busy replica that is removed and added again keeps its stream and its count, which ends at zero', async () => {
  const { engine, gateway } = await start();
  const spare = await forThisTest(ScriptedEngine.start());
  const inflight = () => gateway.metric('llmgw_endpoint_inflight', { replica: 'a' });
  let finish = () => {};
  engine.script = (response) => {
    startStream(response).write(tokenEvent);
    finish = () => response.end('data: [DONE]\n\n');
  };
  const reader = await new StreamReader(await gateway.chat({ stream: true })).readEvents(1);

  await gateway.reconfigure(serving(spare, 'b'));
  expect((await gateway.chat()).headers.get('x-llmgw-replica')).toBe('b');
  expect(await inflight()).toBe(1);
  await gateway.reconfigure(serving(engine));
  expect(await inflight()).toBe(1);

  finish();
  expect(await reader.readToEnd()).toContain('[DONE]');
  await expect.poll(inflight).toBe(0);
  expect(await gateway.metricsText()).not.toContain('replica="b"');
});
