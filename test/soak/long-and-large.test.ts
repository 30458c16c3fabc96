// A proxy's defaults are made for short web requests. These tests run side by side, because the waiting is the subject.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, test } from 'vitest';
import { Gateway } from '../harness/gateway.js';
import { ScriptedEngine, startStream, succeeds, tokenEvent } from '../harness/scripted-engine.js';
import { Sim } from '../harness/sim.js';

let sim: Sim;
let slow: ScriptedEngine;
let idle: Sim;
let gateway: Gateway;

beforeAll(async () => {
  [sim, idle, slow] = await Promise.all([Sim.start(), Sim.start({ model: 'idle' }), ScriptedEngine.start()]);
  slow.script = async (response, request) => {
    if (!request.body.includes('at once')) await sleep(25_000);
    if (!JSON.parse(request.body).stream) return succeeds(response, request);
    startStream(response);
    for (let second = 0; second < 8; second++) await sleep(1000, response.write(tokenEvent));
    return response.end('data: [DONE]\n\n');
  };
  const models = Object.entries({ m: sim, idle, slow }).map(([name, { url }]) => ({ name, endpoints: [{ url }] }));
  const single = { name: 'single', endpoints: [{ url: slow.url, max_concurrency: 1 }] };
  gateway = await Gateway.start({
    router: { admission: { target_waiting_per_replica: 0.5 } },
    gateway: { timeouts: { upload: '20s' } },
    models: [...models, single],
  });
});
afterAll(() => Promise.all([gateway.stop(), sim.stop(), idle.stop(), slow.stop()]));

test.concurrent.for([12, 31])('a %i MB image is served', async (megabytes, { expect }) => {
  const url = `data:image/png;base64,${'A'.repeat(megabytes * 1e6)}`;
  const messages = [{ role: 'user', content: [{ type: 'image_url', image_url: { url } }] }];
  const response = await gateway.chat({ messages, stream: true });
  expect(await response.text()).toMatch(/\[DONE\]\n\n$/);
});

test.concurrent("a stream that waits 25 s in the engine's queue and then runs long is served", async ({ expect }) => {
  const response = await gateway.chat({ model: 'slow', stream: true });
  expect(await response.text()).toBe(`${tokenEvent.repeat(8)}data: [DONE]\n\n`);
});

test.concurrent(
  "a stream that waits 25 s in the picker's queue, longer than an upload may take, is served",
  async ({ expect }) => {
    const ahead = gateway.chat({ model: 'single' });
    await expect.poll(() => slow.received.some(({ body }) => body.includes('single'))).toBe(true);
    const response = await gateway.chat({ model: 'single', stream: true, prompt: 'at once' });
    expect(await response.text()).toBe(`${tokenEvent.repeat(8)}data: [DONE]\n\n`);
    expect(Number(response.headers.get('x-llmgw-queue-ms'))).toBeGreaterThan(0);
    expect((await ahead).status).toBe(200);
  },
);

test.concurrent(
  'Envoy survives the end of a stream that has been its only request for 53 s',
  { timeout: 120_000 },
  async ({ expect, onTestFinished }) => {
    const engine = await Sim.start({ 'token-ms': 1000, 'batch-slowdown': 0 });
    const quiet = await Gateway.start({ models: [{ name: 'm', endpoints: [{ url: engine.url }] }] }, ['--no-restart']);
    onTestFinished(async () => void (await Promise.all([quiet.stop(), engine.stop()])));
    const response = await quiet.chat({ stream: true, max_tokens: 54 });
    expect(await response.text()).toMatch(/\[DONE\]\n\n$/);
    await expect.poll(() => quiet.metric('llmgw_requests_total')).toBe(1);
    expect((await quiet.get('/healthz')).status).toBe(200);
  },
);

test.concurrent('a reply that is not streamed may take 25 s', async ({ expect }) => {
  expect((await gateway.chat({ model: 'slow' })).status).toBe(200);
});

test.concurrent('requests that come just as the engine closes its idle connection are served', async ({ expect }) => {
  for (const gapMs of [0, 4980, 4990, 4995, 5000, 5005]) {
    await sleep(gapMs);
    const response = await gateway.chat({ model: 'idle' });
    expect(response.status, await response.text()).toBe(200);
  }
});
