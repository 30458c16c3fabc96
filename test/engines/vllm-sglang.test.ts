// Real vLLM and SGLang on CPUs, under real agents with simulated GPUs. They fetch 360 MB of weights from huggingface.co, or HF_ENDPOINT.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { EngineProbe } from '../../agent/supervisor/engine-probe.js';
import { Cluster, type ReplicaRow } from '../harness/cluster.js';
import { scratchFolder } from '../harness/command.js';
import { Gateway, sumOfSeries } from '../harness/gateway.js';
import { cpuSglangEnv, cpuVllmEnv, enginesPython, sglangProgram, vllmProgram } from '../harness/python-engines.js';
import { StreamReader } from '../harness/streams.js';

/** A LoRA adapter of rank 1 for SmolLM2-135M, which drowns out its last layer. */
function writeAdapter(folder: string): void {
  const [rank, width, innerWidth] = [1, 576, 1536];
  const layer = 'base_model.model.model.layers.29.mlp.down_proj';
  const data = Buffer.from(Float32Array.from({ length: innerWidth + width }, (_, i) => 30 * Math.sin(i)).buffer);
  const header = JSON.stringify({
    [`${layer}.lora_A.weight`]: { dtype: 'F32', shape: [rank, innerWidth], data_offsets: [0, 4 * innerWidth] },
    [`${layer}.lora_B.weight`]: { dtype: 'F32', shape: [width, rank], data_offsets: [4 * innerWidth, data.length] },
  });
  const length = Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer);
  mkdirSync(folder);
  writeFileSync(join(folder, 'adapter_model.safetensors'), Buffer.concat([length, Buffer.from(header), data]));
  const config = { peft_type: 'LORA', r: rank, lora_alpha: 1, target_modules: ['down_proj'] };
  writeFileSync(join(folder, 'adapter_config.json'), JSON.stringify(config));
}

const sglangOnCpus = [
  ...['--device', 'cpu', '--attention-backend', 'torch_native', '--sampling-backend', 'pytorch'],
  ...['--mem-fraction-static', '0.8', '--max-total-tokens', '8192', '--disable-overlap-schedule'],
];

const engines = [
  {
    engine: 'vllm',
    bin: vllmProgram,
    env: { ...cpuVllmEnv, VLLM_ENABLE_RESPONSES_API_STORE: '1' },
    args: ['--dtype', 'bfloat16', '--enforce-eager', '--block-size', '32', '--enable-scale-out'],
    rankerArgs: ['--runner', 'pooling', '--dtype', 'float32', '--enforce-eager'],
    hasAdapter: true,
  },
  {
    engine: 'sglang',
    bin: sglangProgram,
    env: cpuSglangEnv,
    args: [...sglangOnCpus, '--enable-response-store', '--enable-priority-scheduling'],
    rankerArgs: [...sglangOnCpus, '--is-embedding', '--disable-radix-cache', '--chunked-prefill-size', '-1'],
    // Its adapters need a GPU's driver.
    hasAdapter: false,
  },
];

describe.runIf(enginesPython).each(engines)(
  '$engine',
  { timeout: 300_000 },
  ({ rankerArgs, hasAdapter, ...launch }) => {
    const { engine } = launch;
    const folder = scratchFolder();
    let cluster: Cluster;
    let gateway: Gateway;
    let replica: ReplicaRow;
    let openai: OpenAI;

    beforeAll(async () => {
      const adapter = { name: 'tuned', path: join(folder.path, 'tuned') };
      writeAdapter(adapter.path);
      const profile = { ...launch, name: 'cpu', gpu_class: 'h100-80g', max_context: 2048, kv_events: true };
      const config = {
        fleet: { min_ready: '0s' },
        router: { admission: { default_band: 'bronze' }, prefix: { kv_events: { tokenize_timeout: '2s' } } },
        models: [
          {
            name: 'm',
            source: 'HuggingFaceTB/SmolLM2-135M-Instruct',
            adapters: hasAdapter ? [adapter] : [],
            profiles: [profile],
          },
          {
            name: 'ranker',
            routes: ['/v1/rerank'],
            source: 'cross-encoder/ms-marco-MiniLM-L6-v2',
            profiles: [{ ...profile, max_context: 512, kv_events: false, args: rankerArgs }],
          },
        ],
      };
      gateway = await Gateway.start(config, ['--nodes', 'simulated'], { HF_HUB_OFFLINE: '0' });
      cluster = new Cluster(gateway);
      [replica] = await cluster.replicas('m');
      openai = new OpenAI({ baseURL: `${gateway.url}/v1`, apiKey: gateway.key, maxRetries: 0 });
    }, 900_000);
    afterAll(async () => {
      await gateway?.stop();
      folder.remove();
    });

    const question = 'What is the capital of France?';
    const chat = {
      model: 'm',
      messages: [{ role: 'user' as const, content: question }],
      max_tokens: 12,
      temperature: 0,
    };
    const longText = (word: string) => `${word} `.repeat(200);

    /** The tokens that the engine has counted while it served the request must be those that the request is charged. */
    async function chargedExactly<Data>(send: () => Promise<{ data: Data; response: Response }>) {
      const counters = async () => {
        const text = await (await fetch(`${replica.url}/metrics`)).text();
        return ['prompt', 'generation'].map((kind) => sumOfSeries(text, `${engine}:${kind}_tokens_total`));
      };
      const before = await counters();
      const { data, response } = await send();
      const events = [];
      if (Symbol.asyncIterator in data) for await (const event of data) events.push(event);
      const record = await gateway.recordOf(response);
      expect(record).toMatchObject({ ending: 'completed', estimated: false });
      await expect
        .poll(async () => (await counters()).map((count, i) => count - before[i]))
        .toEqual([record.prompt_tokens, record.completion_tokens]);
      return { data, text: JSON.stringify(events.length > 0 ? events : data), record };
    }

    test.each([false, true])('chat, Responses and Messages are charged what it counts (stream: %s)', async (stream) => {
      const anthropic = new Anthropic({ baseURL: gateway.url, apiKey: gateway.key, maxRetries: 0 });
      const asResponse = { model: 'm', input: question, max_output_tokens: 12, temperature: 0, stream };
      for (const send of [
        () => openai.chat.completions.create({ ...chat, stream }).withResponse(),
        () => openai.responses.create(asResponse).withResponse(),
        () => anthropic.messages.create({ ...chat, stream }).withResponse(),
      ])
        expect((await chargedExactly(send)).text).toContain('Paris');
      expect(
        (await anthropic.messages.countTokens({ model: 'm', messages: chat.messages })).input_tokens,
      ).toBeGreaterThan(10);
    });

    test('four choices that are abandoned are all charged, although each event counts only its own', async () => {
      const stream_options = { include_usage: true, continuous_usage_stats: true };
      const fields = { ...chat, n: 4, max_tokens: 200, temperature: 1, ignore_eos: true, stream: true, stream_options };
      const reader = new StreamReader(await gateway.chat(fields));
      await reader.readEvents(44);
      await reader.leave();
      const record = await gateway.recordOf(reader.response);
      expect(record).toMatchObject({ ending: 'cancelled', estimated: true });
      expect(record.completion_tokens).toBeGreaterThan(30);
      const running = async () => {
        const text = await (await fetch(`${replica.url}/metrics`)).text();
        return sumOfSeries(text, engine === 'vllm' ? 'vllm:num_requests_running' : 'sglang:num_running_reqs');
      };
      await expect.poll(running, { timeout: 60_000 }).toBe(0);
    });

    test("a rerank is charged vLLM's count, or an estimate for SGLang", async () => {
      const documents = ['Bread is baked.', 'Paris is the capital of France.'];
      const response = await gateway.post('/v1/rerank', { model: 'ranker', query: question, documents });
      const reply = await response.json();
      expect(response.status, JSON.stringify([reply, ...gateway.logs({ level: 'error' })])).toBe(200);
      expect((reply.results ?? reply).map(({ index }) => index)).toEqual([1, 0]);
      expect(await gateway.recordOf(response)).toMatchObject(
        engine === 'vllm' ? { prompt_tokens: reply.usage.total_tokens, estimated: false } : { estimated: true },
      );
    });

    test("a busy reranker survives its agent's probe, and a client's wrong route", async () => {
      const [{ id, nodes, url }] = await cluster.replicas('ranker');
      const { hostname: address, port: httpPort } = new URL(url);
      const spec = { model: 'ranker', address, httpPort, apiKey: cluster.engineKey(nodes[0], id), launch };
      const probe = new EngineProbe(spec, new AbortController().signal);
      const fields = { model: 'ranker', query: question, documents: ['a', 'b'], prompt: 'a' };
      const statusOf = async (path: string) => (await gateway.post(path, fields)).status;
      for (let i = 0; i < 10; i++) {
        const paths = ['/v1/rerank', '/v1/rerank', '/v1/completions', '/v1/rerank'];
        const atOnce = [...paths.map(statusOf), probe.tryWork(60_000), probe.tryWork(60_000)];
        expect(await Promise.all(atOnce)).toEqual([200, 200, 404, 200, true, true]);
      }
    });

    const format = { type: 'json_schema', name: 'x', schema: { type: 'zz' } };
    const emptyReply = { type: 'message', id: 'm', status: 'completed', role: 'assistant', content: [] };
    test.each([
      ['a bad top_p', '/v1/responses', { input: question, top_p: 5 }],
      ['too long a prompt', '/v1/responses', { input: longText('long').repeat(20) }],
      ['a bad schema', '/v1/responses', { input: question, text: { format } }],
      ['a bad schema', '/v1/messages', { ...chat, output_config: { format } }],
      ...(engine === 'vllm' ? [['an empty earlier reply', '/v1/responses', { input: [emptyReply] }]] : []),
    ])("%s in a stream of %s is not the replica's fault", async (_, path, fields) => {
      const response = await gateway.post(path, { model: 'm', stream: true, ...fields });
      await response.text().catch(() => 'vLLM cuts some of them');
      expect(await gateway.recordOf(response)).toMatchObject({ ending: 'rejected' });
    });

    test.runIf(engine === 'sglang')("it is told the band, or takes a response for the default band's", async () => {
      const { sending } = await cluster.admin.createKey({ band: 'gold' });
      const served = async () => {
        const text = await (await fetch(`${replica.url}/metrics`)).text();
        return ['300', '100'].map((priority) => sumOfSeries(text, 'sglang:num_requests_total', { priority }));
      };
      const [gold, bronze] = await served();
      for (const path of ['/v1/chat/completions', '/v1/messages'])
        await (await gateway.post(path, { ...chat, max_tokens: 1 }, sending)).text();
      await (
        await gateway.post('/v1/responses', { model: 'm', input: question, max_output_tokens: 4 }, sending)
      ).text();
      await expect.poll(served).toEqual([gold + 2, bronze + 1]);
    });

    test('its metrics are read', async () => {
      expect(await gateway.metric('llmgw_endpoint_info', { engine })).toBe(2);
      expect(await gateway.metric('llmgw_endpoint_metrics_stale')).toBe(0);
    });

    test('a stored response is followed up by its tenant alone', async () => {
      const first = await openai.responses.create({ model: 'm', input: question, max_output_tokens: 4 });
      const next = { model: 'm', input: 'And of Spain?', previous_response_id: first.id, max_output_tokens: 4 };
      expect((await openai.responses.create(next)).usage?.input_tokens).toBeGreaterThan(first.usage.input_tokens + 5);
      const { key } = await cluster.admin.json('keys', 'create', '--name', 'other', '--project', 'other/team/project');
      await expect(openai.withOptions({ apiKey: key }).responses.create(next)).rejects.toMatchObject({ status: 404 });
    });

    test.runIf(hasAdapter)('an adapter changes the answer', async () => {
      const { text } = await chargedExactly(() =>
        openai.chat.completions.create({ ...chat, model: 'tuned' }).withResponse(),
      );
      expect(text).not.toContain('Paris');
    });

    const asChat = (word: string) => ({ messages: [{ role: 'user', content: longText(word) }], max_tokens: 1 });
    const indexed = [
      { path: '/v1/chat/completions', model: 'm', fieldsOf: asChat },
      { path: '/v1/chat/completions', model: 'tuned', fieldsOf: asChat },
      { path: '/v1/completions', model: 'm', fieldsOf: (word) => ({ prompt: longText(word), max_tokens: 1 }) },
      { path: '/v1/messages', model: 'm', fieldsOf: asChat },
      { path: '/v1/responses', model: 'm', fieldsOf: (word) => ({ input: longText(word), max_output_tokens: 1 }) },
    ].filter(({ path, model }) => (engine === 'vllm' || path.endsWith('completions')) && (hasAdapter || model === 'm'));

    test.each(indexed.flatMap((one) => [false, true].map((stream) => ({ ...one, stream }))))(
      "the index knows a prompt that was sent to $path of $model behind the picker's back (stream: $stream)",
      async ({ path, model, fieldsOf, stream }) => {
        const keys = () => gateway.metric('llmgw_kv_index_keys');
        const [before, fields] = [await keys(), fieldsOf(`${path.split('/')[2]} ${stream}`)];
        const headers = {
          authorization: `Bearer ${cluster.engineKey(replica.nodes[0], replica.id)}`,
          'content-type': 'application/json',
        };
        const body = JSON.stringify({ ...fields, model });
        const direct = await fetch(replica.url + path, { method: 'POST', headers, body });
        expect(direct.status, await direct.text()).toBe(200);
        await expect.poll(keys).toBeGreaterThanOrEqual(before + 3);

        const response = await gateway.post(path, { ...fields, model, stream });
        await response.text();
        expect(response.headers.get('x-llmgw-cache-decision')).toBe('hit');
        expect((await gateway.recordOf(response)).cached_tokens).toBeGreaterThanOrEqual(192);
      },
    );
  },
);
