// One Envoy asks one picker which engines there are, and obeys two whose DNS answers differ.
import { expect, test } from 'vitest';
import { freeAddress } from '../../deploy/local/ports.js';
import { forThisTest } from '../harness/lifetime.js';
import { json, ScriptedEngine } from '../harness/scripted-engine.js';
import { inParallel } from '../harness/streams.js';
import { startEnvoy } from '../harness/trio.js';
import { chat, prepare, withNames } from './by-name.js';

const [x, y] = ['127.0.0.1', '127.0.0.2'];

/** The one endpoint's name stands for two engines. Each picker gets one of these answers for it. */
async function start({ answers, arePeers, router = {} }) {
  const { folder, engine, write, configure, startPicker, expectTeam } = await prepare();
  const { port } = new URL(engine.url);
  const engines = [engine, await forThisTest(ScriptedEngine.start(y, undefined, Number(port)))];
  const listed = await inParallel({ count: 2 }, async () => `127.0.0.1:${(await freeAddress()).port}`);
  const models = [{ name: 'm', endpoints: [{ url: `http://many.test:${port}` }] }];
  configure({ models, router, envoy: arePeers ? { pickers: listed } : {} });
  const pickers = await Promise.all(listed.map((at, i) => startPicker(at, withNames(write(`${i}.json`, answers[i])))));
  if (arePeers) await expectTeam(pickers);
  const envoy = await startEnvoy(folder, { pickers: listed });
  await forThisTest(envoy.command);
  return { engines, pickers, url: envoy.url };
}

test.each([
  { name: 'peers that get different addresses', answers: [[x], [y]], arePeers: true },
  {
    name: 'pickers that do not reach each other, and get them in different orders',
    answers: [
      [x, y],
      [y, x],
    ],
    arePeers: false,
  },
])('$name: each reaches the engine', async (given) => {
  const { engines, url } = await start(given);
  const statuses = new Set();
  await expect
    .poll(async () => statuses.add(await chat(url)).size > 1 || engines.every(({ received }) => received.length > 0))
    .toBe(true);
  expect([...statuses]).toEqual([200]);
});

test("the coordinator's breaker counts the failures at a peer's address too", async () => {
  const router = { breaker: { failures: 4, open_for: '5m', max_open_for: '5m' } };
  const { engines, pickers, url } = await start({ answers: [[x], [y]], arePeers: true, router });
  await expect.poll(async () => (await chat(url), engines.every(({ received }) => received.length > 0))).toBe(true);

  for (const engine of engines) engine.script = json(500, { error: { message: 'broken' } });
  expect(await inParallel({ count: 4, width: 1 }, () => chat(url))).toEqual([500, 500, 500, 500]);
  await expect
    .poll(() => Promise.all(pickers.map(({ metric }) => metric('llmgw_endpoint_state', { state: 'open' }))))
    .toContain(1);
});
