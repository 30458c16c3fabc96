import { expect, test } from 'vitest';
import { forThisTest } from '../../test/harness/lifetime.js';
import { json, ScriptedEngine } from '../../test/harness/scripted-engine.js';
import { EngineProbe } from './engine-probe.js';

const info = (is_generation: boolean, architecture: string) =>
  json(200, { is_generation, architectures: [architecture] });

test.each([
  ['generates', 'sglang', info(true, 'LlamaForCausalLM'), ['/v1/completions']],
  ['embeds', 'sglang', info(false, 'BertModel'), ['/v1/embeddings']],
  ['reranks', 'sglang', info(false, 'BertForSequenceClassification'), ['/v1/rerank']],
  ['has no such route', 'sglang', json(404, {}), ['/v1/completions']],
  ['does not answer', 'sglang', (response) => response.destroy(), []],
  ['need not be asked', 'vllm', (response) => response.destroy(), ['/v1/completions']],
])('an engine that %s (%s) is asked only for work that it survives', async (_, kind, modelInfo, asked) => {
  const engine = await forThisTest(ScriptedEngine.start());
  engine.script = (response, request) =>
    (request.path === '/model_info' ? modelInfo : json(200, {}))(response, request);
  const spec = { model: 'm', address: '127.0.0.1', httpPort: new URL(engine.url).port, launch: { engine: kind } };
  expect(await new EngineProbe(spec, new AbortController().signal).tryWork(60_000)).toBe(asked.length > 0);
  expect(engine.received.map(({ path }) => path).filter((path) => path !== '/model_info')).toEqual(asked);
});
