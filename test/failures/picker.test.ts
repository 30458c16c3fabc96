import { describe, expect, onTestFinished, test } from 'vitest';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { ScriptedEngine, startStream, tokenEvent } from '../harness/scripted-engine.js';
import { sendSignal } from '../harness/signal.js';
import { inParallel, StreamReader } from '../harness/streams.js';

const ending = 'data: {"choices":[],"usage":{"prompt_tokens":8,"completion_tokens":2}}\n\ndata: [DONE]\n\n';

/** `other` serves another model, so Envoy knows its address. `outsider` is in no config. */
async function start(flags: string[] = []) {
  const [engine, other, outsider] = await inParallel({ count: 3 }, () => forThisTest(ScriptedEngine.start()));
  const models = Object.entries({ m: engine, other }).map(([name, { url }]) => ({ name, endpoints: [{ url }] }));
  const gateway = await forThisTest(Gateway.start({ models }, flags));
  const openStream = async () => {
    let finish = () => {};
    engine.script = (response) => {
      startStream(response).write(tokenEvent);
      finish = () => response.end(tokenEvent + ending);
    };
    const reader = await new StreamReader(await gateway.chat({ stream: true })).readEvents(1);
    engine.reset();
    return { reader, finish };
  };
  return { engine, other, outsider, gateway, openStream };
}

function steeringTo({ url }: ScriptedEngine) {
  const address = new URL(url).host;
  return {
    'x-gateway-destination-endpoint': address,
    'x-envoy-original-dst-host': address,
    'x-envoy-upstream-host': address,
    'x-forwarded-host': address,
    'x-forwarded-for': '127.0.0.1',
    'x-envoy-internal': 'true',
    'envoy.lb': JSON.stringify({ 'x-gateway-destination-endpoint': address }),
  };
}

test('no header of a client chooses the upstream address', async () => {
  const { engine, other, outsider, gateway } = await start();
  for (const target of [other, outsider]) {
    expect((await gateway.chat({}, { headers: steeringTo(target) })).status).toBe(200);
    expect((await gateway.chat({}, { headers: { 'x-llmgw-replica': new URL(target.url).host } })).status).toBe(400);
  }
  expect([engine, other, outsider].map(({ received }) => received.length)).toEqual([2, 0, 0]);
});

describe.each([
  ['stopped', 'SIGTERM'],
  ['killed', 'SIGKILL'],
  ['frozen', 'SIGSTOP'],
])('with the only picker %s', (_, signal) => {
  test('every new request gets 503 and none reaches an engine, while a running stream finishes', async () => {
    const { engine, other, outsider, gateway, openStream } = await start(['--no-restart']);
    const { reader, finish } = await openStream();
    const { pid } = gateway.process('picker');
    sendSignal(pid, signal);
    if (signal === 'SIGSTOP') onTestFinished(() => void process.kill(pid, 'SIGCONT'));
    else await expect.poll(() => gateway.logs({ level: 'error', role: 'picker' })).toHaveLength(1);

    const stranger = { authorization: 'Bearer sk-wrong' };
    const responses = await Promise.all([
      gateway.chat(),
      gateway.chat({}, { headers: stranger }),
      gateway.chat({ stream: true }, { headers: { ...stranger, ...steeringTo(engine) } }),
      gateway.chat({}, { headers: { ...stranger, ...steeringTo(outsider) } }),
      gateway.post('/v1/embeddings', '', { headers: steeringTo(other) }),
      gateway.get('/v1/models', { headers: steeringTo(engine) }),
      gateway.get('/healthz'),
    ]);
    for (const response of responses) {
      expect([response.status, response.headers.get('retry-after')]).toEqual([503, '1']);
      expect((await response.json()).error.code).toBe('no_picker');
    }
    expect([engine, other, outsider].flatMap(({ received }) => received)).toEqual([]);

    finish();
    expect(await reader.readToEnd()).toBe(`${tokenEvent}${tokenEvent}data: [DONE]\n\n`);
  });
});

test('a request whose picker dies between its headers and its body reaches no engine', async () => {
  const { engine, gateway } = await start(['--no-restart']);
  const { readable, writable } = new TransformStream();
  const writer = writable.getWriter();
  const init = { method: 'POST', headers: { 'x-api-key': gateway.key }, body: readable, duplex: 'half' };
  const response = fetch(`${gateway.url}/v1/chat/completions`, init);
  await writer.write(Buffer.from('{"model":'));
  await expect.poll(() => gateway.envoyStat('http.gateway.ext_proc.stream_msgs_received')).toBe(1);

  process.kill(gateway.process('picker').pid, 'SIGKILL');
  await expect.poll(() => gateway.logs({ level: 'error', role: 'picker' })).toHaveLength(1);
  void writer
    .write(Buffer.from('"m"}'))
    .then(() => writer.close())
    .catch(() => {});
  expect((await response).status).toBe(503);
  expect(engine.received).toEqual([]);
});

test('a killed picker is restarted, and settles a stream that its predecessor dispatched', async () => {
  const { gateway, openStream } = await start();
  const { reader, finish } = await openStream();
  process.kill(gateway.process('picker').pid, 'SIGKILL');
  await expect.poll(() => gateway.logs({ msg: 'picker ready' })).toHaveLength(2);
  await expect.poll(async () => (await gateway.chat()).status).toBe(200);

  finish();
  await reader.readToEnd();
  const record = await gateway.recordOf(reader.response);
  expect(record).toMatchObject({ model: 'm', ending: 'completed', prompt_tokens: 8, completion_tokens: 2 });
});

test('a killed Envoy is restarted, and its streams leave no lease behind', async () => {
  const { gateway, openStream } = await start();
  const { reader } = await openStream();
  process.kill(gateway.process('envoy').pid, 'SIGKILL');
  await expect(reader.readToEnd()).rejects.toThrow();
  await expect.poll(async () => (await gateway.chat()).status).toBe(200);
  await expect.poll(() => gateway.metric('llmgw_endpoint_inflight')).toBe(0);
});
