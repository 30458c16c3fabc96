import { writeFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { join } from 'node:path';
import { text as readText } from 'node:stream/consumers';
import { credentials, makeGenericClientConstructor } from '@grpc/grpc-js';
import { service as healthService } from 'grpc-health-check';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { formatAddress } from '../../common/address.js';
import { hashApiKey } from '../../common/api-key.js';
import { freeAddress } from '../../deploy/local/ports.js';
import { Command, scratchFolder } from '../harness/command.js';
import { startForeignEnvoy } from '../harness/foreign-envoy.js';
import { sumOfSeries } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { clientsErrorEvent, failedResponse, namedStreams } from '../harness/named-streams.js';
import { json, ScriptedEngine, startStream, tokenEvent } from '../harness/scripted-engine.js';
import { Sim } from '../harness/sim.js';
import { StreamReader } from '../harness/streams.js';

const folder = scratchFolder();
let [listen, metrics] = ['', ''];
let engines: ScriptedEngine[];
let sim: Sim;
let picker: Command;
let envoy: Awaited<ReturnType<typeof startForeignEnvoy>>;

/** Stands for a gateway's own filter that gives the subset. */
const hintFilter = {
  name: 'hints',
  typed_config: {
    '@type': 'type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua',
    default_source_code: {
      inline_string: `function envoy_on_request(handle)
        local subset, metadata = handle:headers():get("subset"), handle:streamInfo():dynamicMetadata()
        if subset then metadata:set("envoy.lb.subset_hint", "x-gateway-destination-endpoint-subset", { subset }) end
      end`,
    },
  },
};

async function startPicker(dropIn: object, queue_ttl = '200ms') {
  const [port, metricsPort] = [formatAddress(await freeAddress()), formatAddress(await freeAddress())];
  const file = join(folder.path, `${port}.yaml`);
  const config = {
    keys: [{ name: 'web', sha256: hashApiKey('key') }],
    gateway: { max_body_size: '4MiB' },
    picker: { listen: port, metrics_listen: metricsPort, drop_in: { enabled: true, ...dropIn } },
    router: { admission: { queue_ttl, target_waiting_per_replica: 0.5 } },
    models: [
      {
        name: 'm',
        endpoints: [{ url: engines[0].url, api_key: 'engine-key', served_model: 'inner', max_concurrency: 1 }],
      },
      { name: 'pair', routing_profile: 'debug', endpoints: engines.map(({ url }, i) => ({ url, id: `r${i}` })) },
      {
        name: 'split',
        disaggregation: { min_prompt_tokens: 1 },
        endpoints: ['prefill', 'decode'].map((role, i) => ({ url: engines[i].url, role, engine: 'vllm', fabric: 'a' })),
      },
      { name: 'sim', endpoints: [{ url: sim.url, served_model: 'm' }] },
    ],
  };
  writeFileSync(file, JSON.stringify(config));
  const command = Command.llmgw('llmgw-picker', ['--config', file]);
  await command.until(() => command.stderr.includes('picker ready'));
  return [command, port, metricsPort] as const;
}

beforeAll(async () => {
  [sim, ...engines] = await Promise.all([Sim.start({ 'token-ms': 1 }), ScriptedEngine.start(), ScriptedEngine.start()]);
  [picker, listen, metrics] = await startPicker({});
  envoy = await startForeignEnvoy(folder.path, listen, (text) =>
    text.replace(
      /^( +)- name: picker\n +typed_config/m,
      (rest, indent) => `${indent}- ${JSON.stringify(hintFilter)}\n${rest}`,
    ),
  );
});
beforeEach(() => engines.forEach((one) => one.reset()));
afterAll(async () => {
  await Promise.all([envoy, picker, sim, ...engines].map((one) => one.stop()));
  folder.remove();
});

const send = (fields: object, { headers = {}, path = '/v1/chat/completions', url = envoy.url, signal = null } = {}) =>
  fetch(url + path, {
    signal,
    method: 'POST',
    headers: { authorization: 'Bearer key', ...headers },
    body: JSON.stringify({ model: 'm', messages: [{ role: 'user', content: 'Hello' }], ...fields }),
  });
const metric = async (name: string) => sumOfSeries(await (await fetch(`http://${metrics}/metrics`)).text(), name);

async function recordOf(response: Response, of = picker) {
  const find = () =>
    of.stderr
      .split('\n')
      .slice(0, -1)
      .find((line) => line.includes(`${response.headers.get('x-request-id')}`));
  await of.until(() => find() !== undefined);
  return JSON.parse(find() ?? '');
}

test("streams are served and metered as the engine counts them, and usage is the client's only if it asks", async () => {
  const before = await sim.stats();
  const silent = await send({ model: 'sim', stream: true, max_tokens: 300 });
  const text = await silent.text();
  expect([text.match(/"delta"/g)?.length, text.includes('usage'), text.endsWith('data: [DONE]\n\n')]).toEqual([
    301,
    false,
    true,
  ]);
  const prompt_tokens = (await sim.stats()).prompt_tokens - before.prompt_tokens;
  const exact = { key: 'web', ending: 'completed', prompt_tokens, completion_tokens: 300, estimated: false };
  expect(await recordOf(silent)).toMatchObject({ ...exact, ttft_ms: expect.any(Number) });

  for (const fields of [{ stream: true, stream_options: { include_usage: true } }, {}]) {
    const response = await send({ model: 'sim', max_tokens: 300, ...fields });
    expect(await response.text()).toContain('"completion_tokens":300');
    expect(await recordOf(response)).toMatchObject(exact);
  }
  await expect.poll(() => metric('llmgw_endpoint_inflight')).toBe(0);
});

test.each(namedStreams)('a stream of $name is metered too', async ({ path, text }) => {
  const padded = text.replaceAll('PADDING', 'x'.repeat(200_000));
  engines[0].script = (response) => startStream(response).end(padded);
  const response = await send({ stream: true }, { path });
  expect(await response.text()).toBe(padded);
  expect(await recordOf(response)).toMatchObject({
    ending: 'completed',
    prompt_tokens: 30,
    completion_tokens: 2,
    cached_tokens: 16,
  });
});

test('a failed response ends as its error says', async () => {
  engines[0].script = (response) => startStream(response).end(failedResponse('No.', { code: 'invalid_prompt' }));
  const response = await send({ stream: true }, { path: '/v1/responses' });
  await response.text();
  expect(await recordOf(response)).toMatchObject({ ending: 'rejected' });
});

test("a large body arrives whole and edited, at the picker's choice and under the picker's id", async () => {
  const headers = { 'x-gateway-destination-endpoint': new URL(engines[1].url).host, 'x-request-id': 'mine' };
  const padding = 'é'.repeat(2 ** 20);
  const response = await send({ padding, priority: 1 }, { headers });
  const [received] = engines[0].received;
  expect(JSON.parse(received.body)).toEqual({ model: 'inner', messages: expect.anything(), padding });
  expect(received.headers).toMatchObject({
    authorization: 'Bearer engine-key',
    'x-request-id': response.headers.get('x-request-id'),
  });
  expect([received.headers['x-request-id'].length, engines[1].received]).toEqual([36, []]);
  await recordOf(response);
});

test('a request that ends with trailers is served', async () => {
  const session = connect(envoy.url);
  const request = session.request(
    { ':method': 'POST', ':path': '/v1/completions', authorization: 'Bearer key' },
    { waitForTrailers: true },
  );
  request.on('wantTrailers', () => request.sendTrailers({ 'x-end': '1' })).end('{"model":"m"}');
  expect(await readText(request)).toContain('prompt_tokens');
  session.close();
});

test('the subset hint is obeyed, and one without a replica gets 503', async () => {
  const within = (subset: string) => send({ model: 'pair' }, { headers: { subset } });
  for (let i = 0; i < 3; i++)
    expect((await within(new URL(engines[1].url).host)).headers.get('x-llmgw-replica')).toBe('r1');
  expect((await within('127.0.0.1:1')).status).toBe(503);
});

test('a request that is shed gets 429, and a client that leaves frees its slot and pays for what it got', async () => {
  engines[0].script = (response) => startStream(response).write(tokenEvent.repeat(5));
  const reader = await new StreamReader(await send({ stream: true })).readEvents(5);
  const shed = await send({});
  expect([shed.status, (await shed.json()).error.code]).toEqual([429, 'queue_timeout']);
  expect(shed.headers.get('x-llm-d-request-dropped-reason')).toBe('rejected-ttl-expired');
  await reader.leave();
  expect(await recordOf(reader.response)).toMatchObject({ ending: 'cancelled', completion_tokens: 4, estimated: true });
  expect(await metric('llmgw_endpoint_inflight')).toBe(0);
});

test("refusals and engines' errors have the usual shape, and no other path reaches an engine", async () => {
  engines[0].script = json(400, { object: 'error', message: 'maximum context length' });
  const responses = [
    await send({}, { headers: { authorization: 'Bearer wrong' } }),
    await send({}, { path: '/invocations' }),
    await send({}),
  ];
  const codes = await Promise.all(responses.map(async (one) => [one.status, (await one.json()).error.code]));
  expect(codes).toEqual([
    [401, 'invalid_api_key'],
    [404, 'unknown_url'],
    [400, 'context_length_exceeded'],
  ]);
  expect(engines[0].received).toHaveLength(1);
  await recordOf(responses[2]);
  engines[0].script = (response) => startStream(response).end(tokenEvent);
  expect(await (await send({ stream: true })).text()).toContain('engine_truncated');
  engines[0].reset();
  engines[1].script = (response) => startStream(response).end(clientsErrorEvent);
  const blamed = await send(
    { model: 'pair', stream: true },
    { path: '/v1/messages', headers: { 'x-llmgw-replica': 'r1' } },
  );
  expect(await recordOf(blamed)).toMatchObject({ ending: 'rejected' });
});

test('an Envoy that walks the list says who served, and that replica gets the request', async () => {
  const [second, address] = await startPicker({ destinations: 2 });
  await forThisTest(Promise.resolve(second));
  const hosts = engines.map(({ url }) => ({
    endpoint: { address: { socket_address: { address: '127.0.0.1', port_value: new URL(url).port } } },
  }));
  const policy = (name: string, fields: object) => ({
    policies: [
      {
        typed_extension_config: {
          name,
          typed_config: { '@type': `type.googleapis.com/envoy.extensions.load_balancing_policies.${name}`, ...fields },
        },
      },
    ],
  });
  const at = (key: string) => ({ key: 'envoy.lb', path: [{ key }] });
  const cluster = {
    name: 'engines',
    load_assignment: { cluster_name: 'engines', endpoints: [{ lb_endpoints: hosts }] },
    load_balancing_policy: policy('override_host.v3.OverrideHost', {
      override_host_sources: [{ metadata: at('x-gateway-destination-endpoint') }],
      selected_host_key: at('x-gateway-destination-endpoint-served'),
      fallback_policy: policy('round_robin.v3.RoundRobin', {}),
    }),
  };
  const { url } = await forThisTest(
    startForeignEnvoy(folder.path, address, (text) =>
      text
        .replace(/- name: engines[^]*?endpoint \}/, `- ${JSON.stringify(cluster)}`)
        .replace(' timeout: 3600s', ' retry_policy: { retry_on: 5xx }'),
    ),
  );
  engines[0].script = json(503, {});
  const response = await send({ model: 'pair' }, { url });
  expect([response.status, response.headers.get('x-llmgw-replica')]).toEqual([200, 'r1']);
  expect(engines.map(({ received }) => received.length)).toEqual([1, 1]);
});

async function startAnother(queueTtl: string, edit?: (text: string) => string) {
  const [command, address] = await startPicker({}, queueTtl);
  await forThisTest(command);
  return { command, ...(await forThisTest(startForeignEnvoy(folder.path, address, edit))) };
}

test("Envoy's own replies are not taken for an engine's", async () => {
  const { command, url } = await startAnother('1m', (text) =>
    text.replace('stream_idle_timeout: 3600s', 'stream_idle_timeout: 3s'),
  );
  engines[0].script = (response) => {
    const timer = setInterval(() => response.write(tokenEvent), 50);
    startStream(response).on('close', () => clearInterval(timer));
  };
  const reader = await new StreamReader(await send({ stream: true }, { url })).readEvents(1);
  const queued = await send({}, { url });
  expect([queued.status, await queued.text()]).toEqual([504, 'stream timeout']);
  await reader.leave();

  const pinned = { url, headers: { 'x-llmgw-replica': 'r1' } };
  engines[1].script = () => undefined;
  expect(await recordOf(await send({ model: 'pair' }, pinned), command)).toMatchObject({ ending: 'timed_out' });
  engines[1].script = (response) => response.destroy();
  expect(await recordOf(await send({ model: 'pair' }, pinned), command)).toMatchObject({ ending: 'engine_broke' });
});

test("a prefill is charged if the client leaves, but not if Envoy's own limit ends it", async () => {
  const { command, url } = await startAnother('1m', (text) =>
    text.replace('stream_idle_timeout: 3600s', 'stream_idle_timeout: 3s'),
  );
  const charged = () => command.stderr.match(/prefill abandoned/g) ?? [];
  engines[0].script = () => undefined;
  expect(await recordOf(await send({ model: 'split' }, { url }), command)).toMatchObject({ ending: 'refused' });
  expect([engines[0].received.length, charged().length]).toEqual([1, 0]);

  const leaving = new AbortController();
  engines[0].script = () => leaving.abort();
  await expect(send({ model: 'split' }, { url, signal: leaving.signal })).rejects.toThrow();
  await expect.poll(charged).toHaveLength(1);
});

test('requests outlast a long silence, and a picker that is told to stop finishes its streams', async () => {
  const { command, url } = await startAnother('13s');
  let finish;
  engines[0].script = (response) => {
    startStream(response).write(tokenEvent);
    finish = () => response.end('data: [DONE]\n\n');
  };
  const stream = await send({ stream: true }, { url });
  expect((await send({}, { url })).status).toBe(429);
  const exited = command.stop();
  await command.until(() => command.stderr.includes('picker stopping'));
  expect((await send({}, { url })).status).not.toBe(200);
  finish();
  expect([await stream.text(), await exited]).toEqual([`${tokenEvent}data: [DONE]\n\n`, 0]);
  expect(await recordOf(stream, command)).toMatchObject({ ending: 'completed' });
});

test('an Envoy that buffers bodies is told so at once', async () => {
  const { url } = await forThisTest(
    startForeignEnvoy(folder.path, listen, (text) => text.replaceAll('FULL_DUPLEX_STREAMED', 'BUFFERED')),
  );
  expect((await (await send({}, { url })).json()).error.message).toContain('FULL_DUPLEX_STREAMED');
});

test.each(['liveness', 'readiness', 'envoy.service.ext_proc.v3.ExternalProcessor'])('%s is served', async (service) => {
  const client = new (makeGenericClientConstructor(healthService, 'Health'))(listen, credentials.createInsecure());
  const reply = await new Promise((resolve) => client.Check({ service }, (error, value) => resolve(error ?? value)));
  client.close();
  expect(reply).toEqual({ status: 'SERVING' });
});
