import { execFileSync, spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { Command, scratchFolder } from '../harness/command.js';
import { type Announcement, copyEmptyStore, Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { ScriptedEngine, startStream, tokenEvent } from '../harness/scripted-engine.js';
import { sendSignal } from '../harness/signal.js';
import { Sim } from '../harness/sim.js';
import { StreamReader } from '../harness/streams.js';

/** A process that has ended but whose parent has not collected it does not count. */
function isRunning(pid: number) {
  try {
    return !execFileSync('ps', ['-o', 'stat=', '-p', `${pid}`], { encoding: 'utf8' }).startsWith('Z');
  } catch {
    return false;
  }
}

const survivors = ({ processes }: Announcement) => processes.filter(({ pid }) => isRunning(pid));

async function inFolder() {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const engine = await forThisTest(ScriptedEngine.start());
  copyEmptyStore(folder.path);
  const config = join(folder.path, 'llmgw.yaml');
  writeFileSync(config, stringify({ models: [{ name: 'm', endpoints: [{ url: engine.url }] }] }));
  const up = (flags: string[] = [], env = {}) =>
    forThisTest(Command.llmgw('llmgw', ['up', '--json', '--port', '0', '--data-dir', folder.path, ...flags], env));
  return { folder: folder.path, engine, config, up };
}

test('with no flags it serves a simulated fleet, says so, and prints a curl command that works as it is', async () => {
  const { path: folder, remove } = scratchFolder();
  onTestFinished(remove);
  const up = await forThisTest(Command.llmgw('llmgw', ['up', '--port', '0', '--data-dir', folder]));
  await up.until(() => up.stdout.endsWith("'\n\n"));
  expect(up.stdout).toContain('simulated');
  const curl = up.stdout.slice(up.stdout.indexOf('curl '));
  expect(execFileSync('sh', ['-c', curl], { encoding: 'utf8', stdio: 'pipe' })).toMatch(/"Simu".*data: \[DONE\]/s);
});

test('the key is shown at the first start only, is not stored, and keeps working', async () => {
  const { folder, config, up } = await inFolder();
  const run = async (flags: string[], keys: (string | null)[]) => {
    const command = await up(['--config', config, ...flags]);
    const { gateway, api_key } = await command.firstJsonLine<Announcement>();
    for (const key of [...keys, api_key].filter((key) => key !== null)) {
      expect((await fetch(`${gateway}/v1/models`, { headers: { 'x-api-key': key } })).status).toBe(200);
    }
    expect(await command.stop()).toBe(0);
    return api_key;
  };

  const first = await run([], []);
  expect(first).toMatch(/^sk-llmgw-[0-9A-Za-z]{43}$/);
  expect(await run([], [first])).toBeNull();
  expect(spawnSync('grep', ['-rqF', first, folder]).status).toBe(1);
});

test('a start that fails leaves no process, and does not use up the first key', async () => {
  const { folder, config, up } = await inFolder();
  const broken = join(folder, 'broken-envoy');
  writeFileSync(broken, '#!/bin/sh\necho "envoy version: abc/1.40.2/Clean"\n[ "$1" = --version ]\n', { mode: 0o755 });
  const failed = await up(['--config', config], { LLMGW_ENVOY: broken });
  expect(await failed.exited).toBe(1);
  expect(failed.stderr).toContain('envoy exited with 1 while starting');
  expect((await (await up(['--config', config])).firstJsonLine<Announcement>()).api_key).toMatch(/^sk-llmgw-/);
});

test('--no-auth serves without a key', async () => {
  const { engine } = await inFolder();
  const gateway = await forThisTest(
    Gateway.start({ models: [{ name: 'm', endpoints: [{ url: engine.url }] }] }, ['--no-auth']),
  );
  expect(gateway.announced.api_key).toBeNull();
  expect((await fetch(`${gateway.url}/v1/completions`, { method: 'POST', body: '{"model":"m"}' })).status).toBe(200);
});

test('--engine finds what each engine serves, and joins those that serve the same', async () => {
  const flags = [{ model: 'm' }, { model: 'm' }, { model: '/weights/my model' }];
  const sims = await Promise.all(flags.map((own) => forThisTest(Sim.start({ ...own, 'api-key': 'engine-secret' }))));
  const engineFlags = sims.flatMap(({ url }) => ['--engine', `${url}/v1`]);
  const gateway = await forThisTest(Gateway.start(undefined, engineFlags, { LLMGW_ENGINE_API_KEY: 'engine-secret' }));

  expect(await gateway.metric('llmgw_endpoint_info', { model: 'm', engine: 'vllm' })).toBe(2);
  expect((await gateway.chat()).status).toBe(200);
  expect((await gateway.chat({ model: '/weights/my-model' })).status).toBe(200);

  const withoutKey = await (await inFolder()).up(engineFlags);
  expect(await withoutKey.exited).toBe(1);
  expect(withoutKey.stderr).toMatch(/needs its key in LLMGW_ENGINE_API_KEY/);
});

describe('stopping', () => {
  async function withOpenStream() {
    const { engine } = await inFolder();
    const gateway = await forThisTest(Gateway.start({ models: [{ name: 'm', endpoints: [{ url: engine.url }] }] }));
    let finish = () => {};
    engine.script = (response) => {
      startStream(response).write(tokenEvent);
      finish = () => response.end('data: [DONE]\n\n');
    };
    const reader = await new StreamReader(await gateway.chat({ stream: true })).readEvents(1);
    return { gateway, reader, finish };
  }

  test.each(['SIGINT', 'SIGTERM', 'SIGHUP'] as const)(
    '%s lets a stream finish, records it, and leaves no process',
    async (signal) => {
      const { gateway, reader, finish } = await withOpenStream();
      const exited = gateway.command.stop(signal);
      await expect
        .poll(() =>
          fetch(`${gateway.url}/healthz`).then(
            ({ status }) => status,
            () => 'refused',
          ),
        )
        .toBe('refused');
      finish();
      expect(await reader.readToEnd()).toContain('[DONE]');
      expect(await exited).toBe(0);
      expect(gateway.logs({ msg: 'request' })).toMatchObject([{ ending: 'completed' }]);
      expect(survivors(gateway.announced)).toEqual([]);
    },
  );

  /** It is frozen, with the second signal unread. If this process was too slow to freeze it in the first step of its wait, it starts anew. */
  async function signalledTwice() {
    const open = await withOpenStream();
    const [{ command }, firstAtMs] = [open.gateway, performance.now()];
    void command.stop('SIGINT');
    await command.until(() => command.stderr.includes('signal again'));
    sendSignal(command.pid, 'SIGSTOP');
    void command.stop('SIGINT');
    if (performance.now() - firstAtMs < 500) return open;
    await command.stop('SIGKILL');
    return signalledTwice();
  }

  test.each([0, 1500])(
    'a signal that arrives twice, as Ctrl-C does under npm, counts once, after a stall of %i ms',
    async (stallMs) => {
      const { gateway, reader, finish } = await signalledTwice();
      await sleep(stallMs);
      sendSignal(gateway.command.pid, 'SIGCONT');
      for (let i = 0; i < 50; i++) expect(await gateway.envoyStat('http.gateway.downstream_rq_active')).toBe(1);
      finish();
      expect(await reader.readToEnd()).toContain('[DONE]');
      expect(await gateway.command.exited).toBe(0);
      expect(gateway.logs({ service: 'up', level: 'warn' })).toEqual([]);
    },
  );

  test('a later signal cuts what is left', async () => {
    const { gateway, reader } = await withOpenStream();
    void gateway.command.stop();
    await expect.poll(() => gateway.command.stderr).toContain('signal again');
    const insisting = setInterval(() => void gateway.command.stop(), 100);
    await gateway.command
      .until(() => gateway.command.stderr.includes('cutting'))
      .finally(() => clearInterval(insisting));
    expect(await gateway.command.exited).toBe(0);
    await expect(reader.readToEnd()).rejects.toThrow();
    expect(gateway.logs({ service: 'up', level: 'warn' })).toMatchObject([{ requests: 1 }]);
  });

  test('even SIGKILL leaves no process', async () => {
    const { gateway } = await withOpenStream();
    await gateway.command.stop('SIGKILL');
    await expect.poll(() => survivors(gateway.announced)).toEqual([]);
  });
});

test('what stands in the way gets one line that names the fix', async () => {
  const { engine, config, folder, up } = await inFolder();
  const gone = await ScriptedEngine.start();
  await gone.stop();
  const expectFailure = async (flags: string[], message: RegExp, env = {}) => {
    const command = await up(flags, env);
    expect(await command.exited).toBe(1);
    expect([command.stdout, command.stderr.trim().split('\n')]).toEqual(['', [expect.stringMatching(message)]]);
  };

  await expectFailure(
    ['--config', config, '--port', new URL(engine.url).port],
    /another process has that port; change `--port`/,
  );
  await expectFailure(['--config', join(folder, 'absent.yaml')], /absent\.yaml: cannot be read: no such file/);
  await expectFailure(['--engine', gone.url], /cannot reach the engine .*ECONNREFUSED/);
  await expectFailure(['--engine', 'gpu-1:8000'], /must be `http:\/\/HOST:PORT`/);
  await expectFailure(['--port', '70000'], /0 to 65535/);
  await expectFailure([], /LLMGW_ENVOY=.* is not Envoy/, { LLMGW_ENVOY: process.execPath });
  await (await up(['--config', config])).firstJsonLine();
  await expectFailure(['--config', config], /is in use by process \d+/);
});
