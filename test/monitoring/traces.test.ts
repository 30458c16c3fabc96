import { randomUUID, X509Certificate } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { formatAddress } from '../../common/address.js';
import { groupBy } from '../../common/group-by.js';
import { freeAddress } from '../../deploy/local/ports.js';
import { selfSigned } from '../harness/certificate.js';
import { Command, scratchFolder } from '../harness/command.js';
import { startForeignEnvoy } from '../harness/foreign-envoy.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { Redis } from '../harness/redis.js';
import { json, ScriptedEngine } from '../harness/scripted-engine.js';
import { shapeOf, type Span, TraceCollector } from '../harness/trace-collector.js';

const envoysCall = 'async envoy.service.ext_proc.v3.ExternalProcessor.Process egress';
const admitted = [`gateway > ${envoysCall}`, `${envoysCall} > admission`];
const served = [
  ...['gateway', ...admitted, 'admission > limits', 'admission > queue'],
  ...[`${envoysCall} > scheduling`, 'gateway > upstream'],
];
const namesIn = (shape: string[]) => shape.map((link) => link.split(' > ').at(-1) ?? '');
const named = (spans: Span[], name: string) => spans.filter((span) => span.name === name)[0];
const contextOf = ({ traceId, id }: Span) => `00-${traceId}-${id}-01`;

let traces = 0;
const clientSpan = 'b7ad6b7169203331';
const fromClient = (flags: '00' | '01') => {
  const traceId = String(++traces).padStart(32, 'a');
  return { traceId, headers: { traceparent: `00-${traceId}-${clientSpan}-${flags}`, tracestate: 'vendor=1' } };
};

describe('with two pickers, and every request sampled', () => {
  let collector: TraceCollector;
  let gateway: Gateway;
  let redis: Redis;
  let engines: ScriptedEngine[];
  /** Never the same, since a prompt that is cached needs no prefill. */
  const long = () => ({ model: 'split', messages: [{ role: 'user', content: `${randomUUID()} `.repeat(100) }] });

  beforeAll(async () => {
    [collector, redis] = await Promise.all([TraceCollector.start(), Redis.start()]);
    engines = await Promise.all([0, 1, 2].map(() => ScriptedEngine.start()));
    const pair = ['prefill', 'decode'].map((role, i) => ({ id: role, role, url: engines[i + 1].url }));
    const models = [
      { name: 'm', endpoints: [{ id: 'only', url: engines[0].url }] },
      { name: 'split', disaggregation: { min_prompt_tokens: 200 }, endpoints: pair },
    ];
    const config = { tracing: { endpoint: collector.url, sample: 1 }, models };
    gateway = await Gateway.start(config, ['--pickers', '2', '--redis', redis.url]);
  });
  beforeEach(() => {
    for (const engine of engines) engine.reset();
    engines[1].script = json(200, { kv_transfer_params: {} });
  });
  afterAll(async () => {
    await gateway.stop();
    await Promise.all([collector, redis, ...engines].map((part) => part.stop()));
  });

  test("a request is one trace, and the engine's context is its upstream span", async () => {
    const response = await gateway.chat();
    const spans = await collector.traceOf(response, namesIn(served));
    expect(shapeOf(spans)).toEqual(served.toSorted());
    expect(spans.filter(({ isError }) => isError)).toEqual([]);
    expect(engines[0].received[0].headers.traceparent).toBe(contextOf(named(spans, 'upstream')));
    expect(named(spans, 'gateway')).toMatchObject({ service: 'llmgw-envoy', attributes: { 'llmgw.api': 'chat' } });
    expect(named(spans, 'admission')).toMatchObject({
      service: 'llmgw-picker',
      attributes: { 'gen_ai.request.model': 'm', 'llmgw.band': 'silver' },
    });
    expect(named(spans, 'scheduling').attributes).toMatchObject({
      'llmgw.replica': 'only',
      'llmgw.cache_decision': response.headers.get('x-llmgw-cache-decision'),
    });
  });

  test('the trace is whole whichever picker coordinates', async () => {
    const seen = new Set<unknown>();
    await expect
      .poll(async () => {
        const responses = await Promise.all([0, 1, 2, 3].map(() => gateway.chat()));
        for (const response of responses) {
          const spans = await collector.traceOf(response, namesIn(served));
          seen.add(named(spans, 'queue').attributes['llmgw.coordinator']);
        }
        return seen;
      })
      .toEqual(new Set(['self', 'peer']));
  });

  test("a client's trace is continued, and its choice not to sample is kept", async () => {
    const [unsampled, sampled] = [fromClient('00'), fromClient('01')];
    await gateway.chat(long(), unsampled);
    for (const { received } of engines.slice(1))
      expect(received[0].headers.traceparent).toMatch(new RegExp(`^00-${unsampled.traceId}-\\w{16}-00$`));

    const spans = await collector.traceOf(await gateway.chat({}, sampled));
    expect(named(spans, 'gateway')).toMatchObject({ traceId: sampled.traceId, parentId: clientSpan });
    expect(engines[0].received[0].headers.tracestate).toBe('vendor=1');
    expect(collector.spans.filter(({ traceId }) => traceId === unsampled.traceId)).toEqual([]);
  });

  test("the picker's own call to a prefill replica carries its span", async () => {
    const shape = [...served, 'scheduling > prefill'];
    const spans = await collector.traceOf(await gateway.chat(long(), fromClient('01')), namesIn(shape));
    expect(shapeOf(spans)).toEqual(shape.toSorted());
    const prefill = named(spans, 'prefill');
    expect(prefill.attributes).toMatchObject({ 'llmgw.replica': 'prefill', 'llmgw.ending': 'completed' });
    expect(engines[1].received[0].headers).toMatchObject({ traceparent: contextOf(prefill), tracestate: 'vendor=1' });
  });

  test('a client that leaves ends the spans that were open', async () => {
    const [{ traceId, headers }, leave] = [fromClient('01'), new AbortController()];
    engines[1].script = () => leave.abort();
    await expect(gateway.chat(long(), { headers, signal: leave.signal })).rejects.toThrow();
    const cancelled = () =>
      collector.spans.filter((span) => span.traceId === traceId && span.attributes['llmgw.ending'] === 'cancelled');
    await expect.poll(() => shapeOf(cancelled())).toEqual(['scheduling', 'scheduling > prefill']);
  });

  test('a refusal says why, and no span has a key or any text of the request', async () => {
    const secret = 'do-not-record';
    const unknown = await collector.traceOf(await gateway.chat({ model: secret }), ['gateway', ...namesIn(admitted)]);
    expect(shapeOf(unknown)).toEqual(['gateway', ...admitted].sort());
    expect(named(unknown, 'admission').attributes['llmgw.refusal']).toBe('model_not_found');

    const stranger = await gateway.chat({}, { headers: { authorization: `Bearer ${secret}` } });
    const refused = named(await collector.traceOf(stranger, ['gateway']), 'gateway');
    expect(refused.attributes).toMatchObject({ 'http.status_code': '401', 'llmgw.details': 'llmgw.invalid_api_key' });

    await collector.traceOf(await gateway.get(`/${secret}?key=${secret}`), ['gateway']);
    const body = { model: 'm', user: secret, messages: [{ role: 'user', content: secret }] };
    const headers = { 'x-session-id': secret, cookie: secret };
    await collector.traceOf(await gateway.post(`/v1/chat/completions?key=${secret}`, body, { headers }));
    for (const text of [secret, gateway.key]) expect(collector.raw).not.toContain(text);
  });

  test('health checks are not traced, and a malformed context costs a request only its trace', async () => {
    const untraced = [await gateway.get('/healthz'), await gateway.chat({}, { headers: { traceparent: 'junk-01' } })];
    await collector.traceOf(await gateway.chat());
    for (const { status, headers } of untraced) {
      expect(status).toBe(200);
      expect(collector.raw).not.toContain(headers.get('x-request-id'));
    }
  });

  test('a collector that freezes, and then dies, harms no request', async () => {
    const statuses = async () =>
      new Set(await Promise.all(Array.from({ length: 100 }, async () => (await gateway.chat()).status)));
    collector.isFrozen = true;
    expect(await statuses()).toEqual(new Set([200]));
    await collector.stop();
    expect(await statuses()).toEqual(new Set([200]));
    await expect.poll(() => gateway.metric('llmgw_trace_spans_total', { result: 'failed' })).toBeGreaterThan(0);
    expect(gateway.logs({ msg: 'cannot send spans' }).length).toBeLessThanOrEqual(2);
    expect(gateway.logs({ service: 'envoy' })).toEqual([]);
  });
});

test('over mTLS, an untrusted client gets its share of whole traces, and a provider is told of none', async () => {
  const pair = selfSigned({ names: 'DNS:localhost' });
  const tls = { ...pair, ca: pair.cert };
  const collector = await forThisTest(TraceCollector.start(tls));
  const provider = await forThisTest(ScriptedEngine.start('127.0.0.1', pair));
  const gateway = await forThisTest(
    Gateway.start({
      tracing: { endpoint: collector.url, sample: 0.5, trust_clients: false, tls },
      envoy: { provider_ca: pair.cert },
      models: [{ name: 'm', provider: { url: `https://localhost:${new URL(provider.url).port}/v1` } }],
    }),
  );
  const clients = Array.from({ length: 40 }, () => fromClient('01'));
  await Promise.all([...clients, ...clients.map(() => undefined)].map((client) => gateway.chat({}, client)));
  const expiry = await gateway.metric('llmgw_tls_expiry_timestamp_seconds', { setting: 'tracing.tls.cert' });
  await expect.poll(() => gateway.logs({ msg: 'request' })).toHaveLength(80);
  const sampled = await gateway.envoyStat('http.gateway.tracing.random_sampling');
  await expect.poll(() => collector.spans.length).toBe(sampled * served.length);
  // At Envoy's own pace this would take minutes, and a drain would lose the last spans.
  await expect.poll(() => gateway.envoyStat('tracing.opentelemetry.timer_flushed')).toBeGreaterThan(30);

  const byTrace = groupBy(collector.spans, ({ traceId }) => traceId);
  for (const spans of byTrace.values()) expect(shapeOf(spans)).toEqual(served.toSorted());
  const continued = clients.filter(({ traceId }) => byTrace.has(traceId)).length;
  for (const count of [continued, byTrace.size - continued]) expect(count).toSatisfy((n: number) => n > 0 && n < 40);
  const told = provider.received.flatMap(({ headers }) =>
    Object.keys(headers).filter((name) => name.includes('trace')),
  );
  expect([provider.received.length, told]).toEqual([80, []]);

  const { validTo } = new X509Certificate(readFileSync(pair.cert));
  expect(expiry).toBe(Date.parse(validTo) / 1000);
});

test("at a share of 0, only a client's own context is traced", async () => {
  const [collector, engine] = [await forThisTest(TraceCollector.start()), await forThisTest(ScriptedEngine.start())];
  const models = [{ name: 'm', endpoints: [{ url: engine.url }] }];
  const gateway = await forThisTest(Gateway.start({ tracing: { endpoint: collector.url, sample: 0 }, models }));
  await gateway.chat({}, { headers: { 'x-client-trace-id': 'mine', 'x-envoy-force-trace': 'true' } });
  expect(engine.received[0].headers.traceparent).toMatch(/-00$/);

  const client = fromClient('01');
  await collector.traceOf(await gateway.chat({}, client));
  expect(new Set(collector.spans.map(({ traceId }) => traceId))).toEqual(new Set([client.traceId]));
});

test('in drop-in mode the picker joins the trace of an Envoy that has a tracer, and sends its spans as it stops', async () => {
  const [collector, engine] = [await forThisTest(TraceCollector.start()), await forThisTest(ScriptedEngine.start())];
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const [listen, metrics_listen] = [formatAddress(await freeAddress()), formatAddress(await freeAddress())];
  const file = join(folder.path, 'llmgw.yaml');
  const config = {
    auth: 'none',
    tracing: { endpoint: collector.url },
    picker: { listen, metrics_listen, drop_in: { enabled: true } },
    models: [{ name: 'm', endpoints: [{ url: engine.url }] }],
  };
  writeFileSync(file, JSON.stringify(config));
  const picker = await forThisTest(Command.llmgw('llmgw-picker', ['--config', file]));
  await picker.until(() => picker.stderr.includes('picker ready'));
  const tracer = {
    name: 'otel',
    typed_config: {
      '@type': 'type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig',
      grpc_service: { google_grpc: { target_uri: new URL(collector.url).host, stat_prefix: 'otel' } },
    },
  };
  const withTracer = (text: string) =>
    text.replace(/^( *)stat_prefix:.*$/m, `$&\n$1tracing: ${JSON.stringify({ provider: tracer })}`);
  const envoy = await forThisTest(startForeignEnvoy(folder.path, listen, withTracer));

  const body = JSON.stringify({ model: 'm', messages: [] });
  const send = async () => (await fetch(`${envoy.url}/v1/chat/completions`, { method: 'POST', body })).status;
  const shapeOfRequest = (n: number) =>
    shapeOf(
      collector.spans.filter(
        ({ service, traceId }) =>
          service === 'llmgw-picker' && engine.received[n].headers.traceparent.includes(traceId),
      ),
    );
  const shape = ['admission', 'admission > limits', 'admission > queue', 'scheduling'];

  // The first export connects to the collector, which may take longer than a picker that stops will wait.
  expect(await send()).toBe(200);
  await expect.poll(() => shapeOfRequest(0)).toEqual(shape);
  expect(await send()).toBe(200);
  await picker.stop();
  expect(shapeOfRequest(1)).toEqual(shape);
});
