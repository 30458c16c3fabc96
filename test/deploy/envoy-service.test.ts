import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findEnvoy } from '../../envoy/binary.js';
import { verdictOf } from '../harness/admin.js';
import { ByHand } from '../harness/by-hand.js';
import { simModel } from '../harness/cluster.js';
import { Command } from '../harness/command.js';
import { forThisTest } from '../harness/lifetime.js';
import { ScriptedEngine } from '../harness/scripted-engine.js';
import { Sim } from '../harness/sim.js';
import { StreamReader } from '../harness/streams.js';

async function startEnvoy({ file }: ByHand, env = {}): Promise<Command> {
  const envoy = await forThisTest(Command.llmgw('llmgw', ['envoy', '--config', file], env));
  await envoy.until(() => envoy.stderr.includes('envoy ready'));
  return envoy;
}

const statusOf = (url: string) =>
  fetch(url, { headers: { connection: 'close' } }).then(
    ({ status }) => status,
    () => 'refused',
  );

test('it starts before any picker, and at a signal refuses connections and lets a stream finish', async () => {
  const sim = await forThisTest(Sim.start({ 'token-ms': 20 }));
  const models = [{ name: 'm', endpoints: [{ url: sim.url, engine: 'vllm' }] }];
  const stack = await forThisTest(ByHand.prepare({ models }));
  const envoy = await startEnvoy(stack);
  expect(await statusOf(`${stack.url}/healthz`)).toBe(503);

  const { sending } = await (await stack.startControl()).createKey();
  await stack.startPicker();
  const chat = (fields = {}) => stack.chat({ messages: [{ role: 'user', content: 'Hello' }], ...fields }, sending);
  await expect.poll(async () => (await chat()).status).toBe(200);
  const stream = await new StreamReader(await chat({ stream: true, max_tokens: 200 })).readEvents(1);
  await sim.setFaults({ stall: true });
  const exit = envoy.stop();
  await expect.poll(() => statusOf(`${stack.url}/healthz`)).toBe('refused');
  await sim.setFaults({ stall: false });
  expect(await stream.readToEnd()).toContain('[DONE]');
  expect(await exit).toBe(0);
});

/** It has been stopped after one request, and its Envoy sends its log this seldom. */
async function stoppedWithLogEvery(interval: string) {
  const engine = await forThisTest(ScriptedEngine.start());
  const stack = await forThisTest(ByHand.prepare({ models: [{ name: 'm', endpoints: [{ url: engine.url }] }] }));
  const admin = await stack.startControl();
  const { sending } = await admin.createKey();
  await stack.startPicker();
  const wrapper = join(stack.folder.path, 'envoy');
  const script = [
    '#!/bin/sh',
    `[ "$1" != --config-path ] || sed -i.old 's/\\(buffer_flush_interval:\\) 0.1s/\\1 ${interval}/' "$2"`,
    'exec "$REAL_ENVOY" "$@"',
  ];
  writeFileSync(wrapper, script.join('\n'), { mode: 0o700 });
  const envoy = await startEnvoy(stack, { LLMGW_ENVOY: wrapper, REAL_ENVOY: await findEnvoy(() => {}) });
  await expect.poll(() => stack.envoyAdmin.isReady()).toBe(true);
  expect(await verdictOf(stack.chat({}, sending))).toBe('served');
  expect(await envoy.stop()).toBe(0);
  expect(envoy.stderr).not.toContain('cutting the requests that have not finished');
  return { admin, log: envoy.stderr };
}

const lostLog = 'Envoy has not sent all of its log';

test('a drain waits for a log that Envoy is late to send, so the last request is billed exactly', async () => {
  const { admin, log } = await stoppedWithLogEvery('2s');
  expect(log).not.toContain(lostLog);
  await expect.poll(() => admin.usage()).toMatchObject({ requests: 1, estimated_requests: 0, completion_tokens: 3 });
});

test('a drain gives up on a log that does not come, and says so', async () => {
  expect((await stoppedWithLogEvery('600s')).log).toContain(lostLog);
});

test("it wants none of the picker's variables, and a second one names the port that is taken", async () => {
  const stack = await forThisTest(ByHand.prepare({ redis: { url: '${NOT_SET}' }, models: [simModel('m', 1)] }));
  await startEnvoy(stack);
  const second = Command.llmgw('llmgw', ['envoy', '--config', stack.file]);
  expect([await second.exited, second.stderr]).toEqual([1, expect.stringContaining(new URL(stack.url).port)]);
});
