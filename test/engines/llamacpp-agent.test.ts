import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Cluster } from '../harness/cluster.js';
import { Command, scratchFolder } from '../harness/command.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { findProgram } from '../harness/programs.js';
import { writeTinyModel } from '../harness/tiny-gguf.js';

async function setting() {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const model = join(folder.path, 'tiny model.gguf');
  await writeTinyModel(model);
  return {
    folder: folder.path,
    model,
    env: { PATH: `${dirname(await findProgram('llama-server'))}:${process.env.PATH}` },
  };
}

test('control places real llama.cpp through an agent over mTLS, and it answers through Envoy', async () => {
  const { model, env } = await setting();
  const cluster = await forThisTest(new Cluster(await Gateway.start(undefined, ['--model', model], env)));
  const { gateway, admin } = cluster;
  const chat = (fields = {}) => gateway.chat({ model: 'tiny-model', ignore_eos: true, max_tokens: 8, ...fields });

  const [replica] = await cluster.replicas();
  const reply = await chat();
  expect([reply.headers.get('x-llmgw-replica'), (await reply.json()).usage.completion_tokens]).toEqual([replica.id, 8]);
  expect(await (await chat({ stream: true })).text()).toMatch(/data: \[DONE\]\n\n$/);
  const [{ pid }] = await cluster.engines();
  expect(readFileSync(`/proc/${pid}/cmdline`, 'utf8')).toMatch(/^llama-server\0/);
  expect(await (await fetch(`${gateway.announced.admin}/metrics`)).text()).toContain(
    'llmgw_certificate_expiry_timestamp_seconds{node="local"}',
  );
  expect((await fetch(`${replica.url}/completion`, { method: 'POST', body: '{}' })).status).toBe(401);
  expect(await gateway.metric('llmgw_endpoint_metrics_stale')).toBe(0);
  expect((await admin.json('engine-check')).map(({ ok }) => ok)).toContain(true);
  expect((await admin.ctl('logs', replica.id)).stdout).toContain('listening');

  process.kill(pid, 'SIGKILL');
  await cluster.settled('tiny-model', ({ id }) => id !== replica.id);
  expect((await chat()).status).toBe(200);
  await gateway.command.stop();
  expect(await cluster.engines()).toEqual([]);
}, 120_000);

test('a file that llama.cpp cannot load ends the start with its words', async () => {
  const { folder, model, env } = await setting();
  writeFileSync(model, readFileSync(model).subarray(0, 100));
  const up = await forThisTest(
    Command.llmgw('llmgw', ['up', '--port', '0', '--data-dir', folder, '--model', model], env),
  );
  expect(await up.exited).toBe(1);
  expect(up.stderr).toMatch(/^tiny-model does not start: .*exited with 1: \S/m);
}, 120_000);
