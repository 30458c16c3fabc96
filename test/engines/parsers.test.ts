import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { packagePath } from '../../common/package.js';
import { scratchFolder } from '../harness/command.js';
import { commandsFor, enginesPython, runScript } from '../harness/python-engines.js';

const twoNodes = {
  ...{ nodes: ['a', 'b'], ibPorts: ['mlx5_1:1', 'mlx5_2:1'] },
  ...{ leaderAddress: '192.0.2.1', rendezvousPort: 20_001, transferPort: 20_002 },
};
const adapters = ['x', 'y', 'z'].map((name) => ({ name, path: `/adapters/${name}` }));
const everything = { pp: 2, maxConcurrency: 8, maxContext: 4096, adapters, maxLoadedAdapters: 2, kvEvents: true };

const shapes = {
  plain: [{}, {}],
  ranked: [{ args: ['--enable-priority-scheduling'] }, { defaultPriority: 200 }],
  prefill: [{ ...everything, role: 'prefill' }, twoNodes],
  decode: [{ ...everything, role: 'decode' }, twoNodes],
  worker: [everything, { ...twoNodes, rank: 1 }],
  'ray-leader': [everything, { ...twoNodes, usesRay: true }],
  'ray-worker': [everything, { ...twoNodes, usesRay: true, rank: 1 }],
};

const commands = ['vllm', 'sglang'].flatMap((engine) =>
  Object.entries(shapes)
    .filter(([shape]) => engine === 'vllm' || !shape.startsWith('ray'))
    .filter(([shape]) => engine === 'sglang' || shape !== 'ranked')
    .flatMap(([shape, [launch, shard]]) =>
      commandsFor({ ...shard, launch: { engine, source: '/w', tp: 2, pp: 1, ...launch } }, '/run').commands.map(
        ({ program, args }) => ({ name: `${program} ${shape}`, program, args }),
      ),
    ),
);

test('the command lines below hold every flag that an agent can give vLLM, SGLang or Ray', () => {
  const sources = ['adapter', 'vllm', 'sglang'].map((name) => readFileSync(packagePath(`agent/engines/${name}.ts`)));
  const generated = [...sources.join('').matchAll(/'(--[a-z-]+)':/g)].map(([, flag]) => flag);
  expect(new Set(commands.flatMap(({ args }) => args.filter((arg) => arg.startsWith('--'))))).toEqual(
    new Set([...generated, ...shapes.ranked[0].args]),
  );
});

describe.runIf(enginesPython)("the engines' own parsers", () => {
  const misspelt = ['vllm', 'sglang', 'ray'].map((program) => {
    const { args } = commands.find((one) => one.program === program);
    return { name: `${program} misspelt`, program, args: [...args, '--por', '1'] };
  });
  const folder = scratchFolder();
  let results;

  beforeAll(async () => {
    const all = [...commands, ...misspelt];
    const { command, output } = runScript('parse_commands', folder.path, all);
    expect(await command.exited, command.stderr).toBe(0);
    results = Object.fromEntries(JSON.parse(readFileSync(output, 'utf8')).map((result, i) => [all[i].name, result]));
  }, 600_000);
  afterAll(folder.remove);

  test.each(commands)('take $name', ({ name }) => {
    expect(results[name].error).toBeUndefined();
  });

  test.each(misspelt)('refuse $name', ({ name }) => {
    expect(results[name].error).toContain('--por');
  });

  test('read the values as they were meant', () => {
    expect(results['vllm prefill'].parsed).toMatchObject({
      ...{ model_tag: '/w', served_model_name: ['m'], nnodes: 2, lora_modules: adapters, max_loras: 2 },
      kv_events_config: { enable_kv_cache_events: true, publisher: 'zmq', replay_endpoint: expect.any(String) },
      kv_transfer_config: { kv_role: 'kv_producer', kv_load_failure_policy: 'recompute' },
    });
    expect(results['sglang decode'].parsed).toMatchObject({
      ...{ tp_size: 2, lora_paths: adapters.map(({ name, path }) => `${name}=${path}`), max_device_loras: 3 },
      ...{ disaggregation_mode: 'decode', disaggregation_ib_device: 'mlx5_1,mlx5_2' },
    });
    expect(results['ray ray-leader'].parsed).toMatchObject({ head: true, include_dashboard: false, block: true });
  });
});
