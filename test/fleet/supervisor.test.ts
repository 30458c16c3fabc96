// One real agent under a real control service, with engines that misbehave.
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { readRecords } from '../../agent/supervisor/records.js';
import { packagePath } from '../../common/package.js';
import { demoNodes, writeDemoHardware } from '../../deploy/local/demo-fleet.js';
import { ByHand } from '../harness/by-hand.js';
import { enginesUnder, simModel } from '../harness/cluster.js';
import { Command } from '../harness/command.js';
import { copyEmptyStore } from '../harness/gateway.js';

let stack, admin, agent, workDir, agentFile;

async function startAgent() {
  agent = Command.llmgw('llmgw-agent', ['--config', agentFile]);
  await agent.until(() => agent.stderr.includes('registered with control'));
}

beforeAll(async () => {
  const fleet = { heartbeat: '1s', min_ready: '0s', backoff: '100ms', max_backoff: '500ms' };
  stack = await ByHand.prepare({ fleet, models: [simModel('unused', 0)] });
  [workDir, agentFile] = [stack.dataDirOf('agent'), join(stack.folder.path, 'agent.yaml')];
  const hardware = await writeDemoHardware(demoNodes.at(-1), stack.dataDirOf('hardware'));
  const server = parse(readFileSync(stack.file, 'utf8')).agent_listen;
  const discovery = { ...hardware.discovery, interval: '300ms', timeout: '3s' };
  writeFileSync(
    agentFile,
    stringify({ node_id: 'n', server, work_dir: workDir, stop_timeout: '2s', port_range: [19_000, 19_499], discovery }),
  );
  admin = await stack.startControl();
  await startAgent();
});

afterAll(async () => {
  await agent.stop();
  await Command.llmgw('llmgw-agent', ['stop-engines', '--config', agentFile]).exited;
  await stack.stop();
});

const engines = () => enginesUnder(stack.folder.path);
const replicas = (model) => admin.call('GET', `/replicas?model=${model}`);
const apply = (name, count, profile, rest) =>
  admin.call('PUT', '/models', {
    models: [{ ...simModel(name, count, { gpu_class: 'l40s-45g', ...profile }), ...rest }],
  });
const noteOf = async (model) => (await admin.call('GET', `/rollouts?model=${model}`))[0].note;
const runs = (pid) => {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8') !== '';
  } catch {
    return false;
  }
};

async function ready(model, other) {
  await expect
    .poll(async () => (await replicas(model)).map(({ id, state }) => id !== other && state))
    .toEqual(['ready']);
  return (await replicas(model))[0].id;
}

async function remove(model) {
  await admin.call('DELETE', `/models?model=${model}`);
  await expect.poll(() => admin.call('GET', '/replicas')).toEqual([]);
}

/** An engine with two children that ignore SIGTERM. One has left its session, and the other has dropped its environment. */
function stubbornEngine() {
  const [bin, pids] = [join(stack.folder.path, 'stubborn'), join(stack.folder.path, 'children')];
  const child = `sh -c 'trap "" TERM; echo $$ >> ${pids}; exec sleep 600'`;
  const sim = `${process.execPath} ${packagePath('dist/agent/sim/main.js')}`;
  writeFileSync(bin, `#!/bin/sh\n(setsid ${child} &)\n(env -i ${child} &)\nexec ${sim} "$@"\n`, { mode: 0o755 });
  writeFileSync(pids, '');
  return { bin, children: () => readFileSync(pids, 'utf8').split('\n').filter(Boolean).map(Number) };
}

test('children that ignore SIGTERM are gone before their GPUs are given to another replica', async () => {
  const { bin, children } = stubbornEngine();
  await apply('first', 1, { tp: 4, bin });
  await ready('first');
  await apply('second', 1, { tp: 4 });
  expect(children().filter(runs)).toHaveLength(2);

  await admin.call('DELETE', '/models?model=first');
  await expect.poll(() => replicas('second'), { interval: 5 }).toHaveLength(1);
  expect(children().filter(runs)).toEqual([]);
  await remove('second');
});

test('an engine that died while its agent was away is rebuilt, and what it left is ended', async () => {
  const { bin, children } = stubbornEngine();
  await apply('m', 1, { bin });
  const id = await ready('m');
  await agent.stop('SIGKILL');
  process.kill((await readRecords(join(workDir, 'shards')))[0].roots[0].pid, 'SIGKILL');
  const left = children();
  await startAgent();
  await ready('m', id);
  await expect.poll(() => left.filter(runs)).toEqual([]);
  expect(left).toHaveLength(2);
  await remove('m');
});

test('an engine without a record is ended before the agent registers', async () => {
  await apply('m', 1);
  const id = await ready('m');
  const [{ pid }] = await engines();
  await agent.stop();
  rmSync(workDir, { recursive: true });
  await startAgent();
  expect(runs(pid)).toBe(false);
  await ready('m', id);
  await remove('m');
});

test("a record of format 1 opens, and its process id, now another's, is not adopted or signalled", async () => {
  await agent.stop();
  const file = join(workDir, 'shards', 'old-0a1b2c.json');
  mkdirSync(join(workDir, 'shards'), { recursive: true });
  cpSync(packagePath('test/fixtures/formats/shard-1.json'), file);
  const [record] = await readRecords(join(workDir, 'shards'));
  expect(record).toMatchObject({
    state: 'ready',
    spec: { httpPort: 20_001, launch: { engine: 'vllm', tp: 2, env: { A: 'b' } } },
  });

  const bystander = new Command('sleep', ['600'], {}, { detached: true });
  const boot_id = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
  writeFileSync(
    file,
    JSON.stringify({
      ...JSON.parse(readFileSync(file, 'utf8')),
      boot_id,
      roots: [{ pid: bystander.pid, start_ticks: 1 }],
    }),
  );
  await startAgent();
  await agent.until(() => agent.stderr.includes('a shard has stopped'));
  expect([agent.stderr.includes('ended while the agent was away'), runs(bystander.pid)]).toEqual([true, true]);
  await bystander.stop();
});

test.each([
  [{ engine: 'vllm', bin: '/bin/true' }, 'the weights at /no/such/weights are missing or empty'],
  [{ bin: '/no/such/engine' }, 'cannot run /no/such/engine (ENOENT)'],
  [
    { args: ['--load-ms', '600000'], startup_timeout: '1s' },
    'not ready within its `startup_timeout` of 1 s: /health gave no answer',
  ],
])('a replica that cannot start says why (%#)', async (profile, cause) => {
  await apply('m', 1, profile, { source: '/no/such/weights' });
  await expect.poll(() => noteOf('m')).toContain(cause);
  await remove('m');
  expect(await engines()).toEqual([]);
});

test('while nvidia-smi hangs, the engine stays and nothing more is placed', async () => {
  await apply('m', 1);
  const id = await ready('m');
  const tool = join(stack.dataDirOf('hardware'), 'nvidia-smi');
  const script = readFileSync(tool);
  writeFileSync(tool, '#!/bin/sh\nexec sleep 600\n');
  await expect
    .poll(() => admin.call('GET', '/nodes/n'))
    .toMatchObject({ state: 'ready', free_gpus: 0, problems: [expect.stringContaining('no answer')] });
  await apply('m', 2);
  await expect.poll(() => noteOf('m')).toContain('unknown while nvidia-smi fails');
  writeFileSync(tool, script);
  await expect.poll(async () => (await replicas('m')).map(({ state }) => state)).toEqual(['ready', 'ready']);
  expect((await replicas('m'))[0].id).toBe(id);
});

test('control on an empty database leaves the running replicas alone, and takes them up from a backup', async () => {
  const [before, backup] = [await engines(), join(stack.folder.path, 'backup')];
  await admin.json('backup', backup);
  await stack.kill('control');
  rmSync(join(stack.dataDirOf('control'), 'store'), { recursive: true });
  copyEmptyStore(stack.dataDirOf('control'));
  const frozen = async () => (await admin.call('GET', '/fleet')).frozen;
  for (let starts = 0; starts < 2; starts++) {
    await stack.kill('control');
    admin = await stack.startControl();
    await expect.poll(frozen).toBe('empty_store');
  }

  await admin.json('restore', backup);
  expect(await admin.json('rollout', 'status', 'm')).toMatchObject({ up_to_date: 2 });
  expect([await frozen(), await engines()]).toEqual([null, before]);
});

test('stop-engines ends them all, but not under a running agent', async () => {
  const stopEngines = () => Command.llmgw('llmgw-agent', ['stop-engines', '--work-dir', workDir]).exited;
  expect([await stopEngines(), (await engines()).length]).toEqual([1, 2]);
  await agent.stop();
  writeFileSync(join(workDir, 'shards', 'damaged.json'), '{');
  expect([await stopEngines(), await engines()]).toEqual([0, []]);
});
