// vLLM, SGLang and Ray take 6 GB, so their tests run only where they have been installed. docs/engines.md says how.
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { loadAgentConfig } from '../../agent/config.js';
import type { Spec } from '../../agent/engines/adapter.js';
import { recipeOf } from '../../agent/engines/recipes.js';
import { eventSocketsOf } from '../../agent/kv/sockets.js';
import { packagePath } from '../../common/package.js';
import { ShardSpecSchema } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import { Command } from './command.js';

/** The Python of an environment that has all three, or empty. */
export const enginesPython = process.env.LLMGW_ENGINES_PYTHON ?? '';

export const vllmProgram = join(dirname(enginesPython), 'vllm');
export const sglangProgram = join(dirname(enginesPython), 'sglang');

export const cpuVllmEnv = {
  ...{ VLLM_CPU_KVCACHE_SPACE: '1', VLLM_CPU_OMP_THREADS_BIND: 'nobind' },
  ...{ VLLM_NO_USAGE_STATS: '1', PYTHONDONTWRITEBYTECODE: '' },
};

export const cpuSglangEnv = {
  ...{ SGLANG_USE_CPU_ENGINE: '1', SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND: 'python' },
  ...{ PYTHONPATH: packagePath('test/engines/python/no-kernels'), PYTHONDONTWRITEBYTECODE: '' },
};

/** Starts a script of test/engines/python/. It reads one JSON file and writes another, since the engines log to both streams. */
export function runScript(name: string, folder: string, input: unknown): { command: Command; output: string } {
  const [from, output] = ['input', 'output'].map((file) => join(folder, `${name}.${file}.json`));
  writeFileSync(from, JSON.stringify(input));
  const script = packagePath(`test/engines/python/${name}.py`);
  return { command: new Command(enginesPython, [script, from, output], cpuVllmEnv), output };
}

const { engines } = await loadAgentConfig(undefined);

/** What an agent would run, with its event sockets in this folder. */
export function commandsFor(shard: MessageInitShape<typeof ShardSpecSchema>, folder: string) {
  const defaults = { model: 'm', nodes: ['a'], address: '127.0.0.1', httpPort: 20_000, apiKey: 'KEY', gpuUuids: ['x'] };
  const spec = create(ShardSpecSchema, { ...defaults, ...shard }) as Spec;
  const sockets = eventSocketsOf(folder, spec.replicaId);
  const { sidecar, main } = recipeOf(spec, { programs: engines, gpuIndices: [0], interfaceName: 'lo', sockets });
  return { commands: sidecar ? [sidecar, main] : [main], sockets };
}
