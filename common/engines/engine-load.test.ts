import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readEngineLoad } from './engine-load.js';
import { metricNamesOf } from './metric-names.js';

test("vLLM's data-parallel workers add up, and names that only begin the same are left out", () => {
  const text = `# HELP vllm:num_requests_running Requests.
vllm:num_requests_running{engine="0",model_name="a} b"} 3.0
vllm:num_requests_running{engine="1",model_name="a} b"} 4.0 1700000000000
vllm:num_requests_waiting{engine="0"} 1e+00\r
vllm:num_requests_waiting_by_reason{engine="0",reason="capacity"} 1.0
vllm:kv_cache_usage_perc{engine="0"} 0.25
vllm:kv_cache_usage_perc{engine="1"} 0.5
vllm:generation_tokens_total{engine="0"} 10
vllm:generation_tokens_created{engine="0"} 1.79e+09
vllm:cache_config_info{_block_size="1",block_size="16",engine="0",num_gpu_blocks="100"} 1.0
vllm:cache_config_info{block_size="16",engine="1",num_gpu_blocks="100"} 1.0
`;
  expect(readEngineLoad(text, metricNamesOf('vllm'))).toEqual({
    load: { running: 7, waiting: 1, kvUsage: 0.5, progress: 10, cacheTokens: 3200 },
    missing: [],
  });
});

test.each(['sglang:', 'sglang_'])("SGLang's ranks and priorities are not counted twice under %s", (prefix) => {
  const series = (dp: number, tp: number, priority: string, value: number) =>
    `${prefix}num_running_reqs{dp_rank="${dp}",priority="${priority}",tp_rank="${tp}"} ${value}`;
  const text = [series(0, 0, '', 5), series(0, 1, '', 5), series(0, 0, '1', 2), series(1, 2, '', 3)].join('\n');
  expect(readEngineLoad(text, metricNamesOf('sglang')).load.running).toBe(8);
});

test('a metric that is absent or not a number is missing, unless the engine is said to have none', () => {
  const text = 'vllm:num_requests_running 1\nvllm:num_requests_waiting NaN\n';
  expect(readEngineLoad(text, metricNamesOf('vllm')).missing).toEqual([
    'vllm:num_requests_waiting',
    'vllm:kv_cache_usage_perc',
  ]);
  expect(readEngineLoad(text, metricNamesOf('vllm', { kv_usage: 'none' })).missing).toEqual([
    'vllm:num_requests_waiting',
  ]);
});

const referenceData = process.env.LLMGW_REFERENCE_DATA;

describe.runIf(referenceData)('captures from real engines', () => {
  const capture = (path: string) => readFileSync(join(referenceData ?? '', 'captures', path), 'utf8');

  test.each([
    ['vllm', 'vllm/metrics.txt'],
    ['vllm', 'metrics/vllm-2026-05-full.txt'],
    ['llamacpp', 'llamacpp/metrics.txt'],
  ] as const)('%s keeps the contract in %s', (engine, path) => {
    const { load, missing } = readEngineLoad(capture(path), metricNamesOf(engine));
    expect(missing).toEqual([]);
    expect(load.progress).toBeGreaterThan(0);
  });

  test("SGLang's source has every name that is read", () => {
    const { progress, ...gauges } = metricNamesOf('sglang');
    const families = capture('metrics/sglang-0.5.17-families.txt').match(/^\S+/gm);
    expect(families).toEqual(expect.arrayContaining([...Object.values(gauges), ...progress]));
  });
});
