import { expect, test } from 'vitest';
import { forThisTest } from '../../test/harness/lifetime.js';
import { json, ScriptedEngine } from '../../test/harness/scripted-engine.js';
import { EngineProbe } from './engine-probe.js';

const info = (is_generation: boolean, architecture: string) =>
  json(200, { is_generation, architectures: [architecture] });

function tryWork({ url }: ScriptedEngine, engine: string) {
  const spec = { model: 'm', address: '127.0.0.1', httpPort: new URL(url).port, launch: { engine } };
  return new EngineProbe(spec, new AbortController().signal).tryWork(60_000);
}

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
  expect(await tryWork(engine, kind)).toBe(asked.length > 0);
  expect(engine.received.map(({ path }) => path).filter((path) => path !== '/model_info')).toEqual(asked);
});

test.each([
  [[500], false],
  [[404, 200], true],
  [[501, 500], false],
  [[404, 404], true],
])('an engine that answers a completion and then an embedding with %j is alive: %s', async (statuses, isAlive) => {
  const engine = await forThisTest(ScriptedEngine.start());
  engine.script = (response) => response.writeHead(statuses[engine.received.length - 1]).end();
  expect([await tryWork(engine, 'vllm'), engine.received.length]).toEqual([isAlive, statuses.length]);
});
