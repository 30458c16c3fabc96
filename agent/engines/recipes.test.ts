import { create } from '@bufbuild/protobuf';
import { expect, test } from 'vitest';
import { ShardSpecSchema } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import { loadAgentConfig } from '../config.js';
import { recipeOf } from './recipes.js';

const { engines } = await loadAgentConfig(undefined);
const twoNodes = {
  nodes: ['a', 'b'],
  ibPorts: ['mlx5_1:1', 'mlx5_2:1'],
  leaderAddress: '192.0.2.1',
  rendezvousPort: 20_001,
};

function recipe(launch, shard = {}, programs = {}) {
  const spec = create(ShardSpecSchema, {
    ...{
      model: 'm',
      nodes: ['a'],
      address: '192.0.2.1',
      httpPort: 20_000,
      apiKey: 'KEY',
      gpuUuids: ['x', 'y'],
      ...shard,
    },
    launch: { source: '/w', tp: 2, pp: 1, ...launch },
  });
  const { sidecar, main, env } = recipeOf(spec, {
    programs: { ...engines, ...programs },
    gpuIndices: [2, 3],
    interfaceName: 'eth0',
    sockets: { events: 'ipc:///e', replay: 'ipc:///r' },
  });
  const line = (command) => command && [command.program, ...command.lead, ...command.args].join(' ');
  return { sidecar: line(sidecar), main: line(main), env };
}

const leader =
  '--served-model-name m --host 192.0.2.1 --port 20000 --enable-prompt-tokens-details --tensor-parallel-size 2';

test('vLLM on one node has no InfiniBand, and its key is not on the command line', () => {
  expect(recipe({ engine: 'vllm' })).toEqual({
    main: `vllm serve /w ${leader}`,
    env: {
      ...{ CUDA_DEVICE_ORDER: 'PCI_BUS_ID', CUDA_VISIBLE_DEVICES: '2,3', NCCL_IB_DISABLE: '1' },
      ...{ NCCL_SOCKET_IFNAME: '=eth0', GLOO_SOCKET_IFNAME: 'eth0', VLLM_HOST_IP: '192.0.2.1', VLLM_API_KEY: 'KEY' },
    },
  });
});

test("vLLM's workers are headless, and NCCL is given exactly the fabric's ports", () => {
  const meeting = (rank) =>
    `--pipeline-parallel-size 2 --nnodes 2 --node-rank ${rank} --master-addr 192.0.2.1 --master-port 20001`;
  expect(recipe({ engine: 'vllm', pp: 2 }, twoNodes).main).toBe(`vllm serve /w ${leader} ${meeting(0)}`);
  expect(recipe({ engine: 'vllm', pp: 2 }, { ...twoNodes, rank: 1, address: '192.0.2.2' })).toMatchObject({
    main: `vllm serve /w --served-model-name m --tensor-parallel-size 2 ${meeting(1)} --headless`,
    env: { NCCL_IB_HCA: '=mlx5_1:1,mlx5_2:1', NCCL_IB_DISABLE: '0', VLLM_HOST_IP: '192.0.2.2' },
  });
});

test("with Ray, the leader has a head beside the server, and workers only join it, all from vLLM's environment", () => {
  const [launch, shard] = [
    { engine: 'vllm', bin: '/venv/bin/vllm' },
    { ...twoNodes, usesRay: true },
  ];
  const common = '--node-ip-address 192.0.2.1 --num-gpus 2 --disable-usage-stats --block';
  expect(recipe(launch, shard)).toMatchObject({
    sidecar: `/venv/bin/ray start --head --port 20001 --include-dashboard false ${common}`,
    main: `/venv/bin/vllm serve /w ${leader} --distributed-executor-backend ray`,
    env: { RAY_ADDRESS: '192.0.2.1:20001', RAY_AUTH_TOKEN: 'KEY' },
  });
  expect(recipe(launch, { ...shard, rank: 1 })).toMatchObject({
    sidecar: undefined,
    main: `/venv/bin/ray start --address 192.0.2.1:20001 ${common}`,
  });
});

test('SGLang is started by its Python, or by its own command', () => {
  const flags =
    '--model-path /w --served-model-name m --host 192.0.2.1 --port 20000 --tp-size 2 --enable-metrics --enable-cache-report --api-key KEY';
  expect(recipe({ engine: 'sglang' }).main).toBe(`sglang serve ${flags}`);
  expect(recipe({ engine: 'sglang' }, { ...twoNodes, rank: 1 }, { sglang: { python: '/venv/python' } }).main).toBe(
    `/venv/python -m sglang.launch_server ${flags} --nnodes 2 --node-rank 1 --dist-init-addr 192.0.2.1:20001`,
  );
});

test('with priority scheduling, SGLang reads the header, and has a priority for requests without one', () => {
  const sglang = (args, defaultPriority) => recipe({ engine: 'sglang', args }, { defaultPriority });
  const on = '--enable-priority-scheduling';
  expect(sglang([on], 0).main).toContain('--default-priority-value 0');
  expect(sglang([on], 0).env.SGLANG_ENABLE_REQUEST_HEADER_OVERRIDES).toBe('1');
  expect(sglang([on], undefined).main).not.toContain('--default-priority-value');
  expect(JSON.stringify(sglang([], 200))).not.toMatch(/default-priority|HEADER_OVERRIDES/);
});

test("llama.cpp's context is for each slot, and on CPUs it offloads nothing", () => {
  expect(recipe({ engine: 'llamacpp', maxConcurrency: 4, maxContext: 1024 }, { gpuUuids: [] }).main).toContain(
    '--parallel 4 --ctx-size 4096 --n-gpu-layers 0',
  );
});

test("a profile's flags and variables replace llmgw's, however they are spelt", () => {
  const vllm = recipe({
    ...{ engine: 'vllm', maxConcurrency: 8, args: ['--max_num_seqs=16', '--chat-template', 'a b; $(c)'] },
    ...{ omitArgs: ['--enable-prompt-tokens-details'], env: { NCCL_SOCKET_IFNAME: 'ib0' } },
  });
  expect(vllm.main).toMatch(/--port 20000 --tensor-parallel-size 2 --max_num_seqs=16 --chat-template a b; \$\(c\)$/);
  expect(vllm.env.NCCL_SOCKET_IFNAME).toBe('ib0');
  expect(
    recipe({ engine: 'llamacpp', maxConcurrency: 4, maxContext: 10, args: ['-np', '2', '-ngl', '9'] }).main,
  ).toMatch(/--port 20000 --ctx-size 20 --metrics .* -np 2 -ngl 9$/);
});
