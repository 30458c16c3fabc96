import type { ServerResponse } from 'node:http';
import { Counter, Gauge, type GaugeConfiguration, Registry } from 'prom-client';
import type { Simulator } from '../simulator.js';
import { send } from './messages.js';

type Description = Pick<GaugeConfiguration<string>, 'name' | 'help' | 'labelNames' | 'registers'>;

export async function serveMetrics(response: ServerResponse, simulator: Simulator): Promise<void> {
  const fault = simulator.faults.metrics;
  if (fault === 'hang') return;
  if (fault === 'error') send(response, 500, 'text/plain', 'Metrics failed, as the simulated fault asks.\n');
  else send(response, 200, Registry.PROMETHEUS_CONTENT_TYPE, fault ? '' : await snapshot(simulator).metrics());
}

/** The engine's present state, under vLLM's names and labels. */
function snapshot({ engine, settings, finished }: Simulator): Registry {
  const registry = new Registry();
  const labels = { engine: '0', model_name: settings.model };
  const describe = (name: string, help: string, labelNames = Object.keys(labels)): Description => ({
    name: `vllm:${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const gauge = (name: string, help: string, value: number): void => new Gauge(describe(name, help)).set(labels, value);
  const counter = (name: string, help: string, value: number): void =>
    new Counter(describe(name, help)).inc(labels, value);

  const stats = engine.stats();
  gauge('num_requests_running', 'Sequences that hold a slot.', stats.running);
  gauge('num_requests_waiting', 'Sequences in the queue.', stats.waiting);
  gauge('kv_cache_usage_perc', 'Share of KV blocks that running sequences hold, from 0 to 1.', stats.kvUsage);
  counter('prefix_cache_queries_total', 'Prompt tokens looked up in the prefix cache.', stats.queriedTokens);
  counter('prefix_cache_hits_total', 'Prompt tokens found in the prefix cache.', stats.cachedTokens);
  counter('num_preemptions_total', 'Sequences sent back to the queue for lack of KV blocks.', stats.preemptions);
  counter('prompt_tokens_total', 'Prompt tokens processed, cached ones included.', stats.promptTokens);
  counter('generation_tokens_total', 'Tokens generated.', stats.generatedTokens);

  const successLabels = ['engine', 'finished_reason', 'model_name'];
  const successes = new Counter(describe('request_success_total', 'Sequences that ran to their end.', successLabels));
  // vLLM lists the other reasons too, and counts a disconnect under none of them.
  for (const [reason, count] of Object.entries({ ...finished, abort: 0, error: 0 })) {
    successes.inc({ engine: labels.engine, finished_reason: reason, model_name: labels.model_name }, count);
  }

  const cacheConfig = {
    block_size: settings.blockSize,
    enable_prefix_caching: 'True',
    engine: labels.engine,
    num_cpu_blocks: 'None',
    num_gpu_blocks: engine.capacityTokens / settings.blockSize,
  };
  new Gauge(describe('cache_config_info', 'The KV cache, in labels.', Object.keys(cacheConfig))).set(cacheConfig, 1);
  return registry;
}
