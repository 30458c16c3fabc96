import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { connect as connectHttp2, constants } from 'node:http2';
import { connect } from 'node:net';
import { duplexPair } from 'node:stream';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Gateway } from '../harness/gateway.js';
import { ScriptedEngine, startStream, tokenEvent } from '../harness/scripted-engine.js';

let engine: ScriptedEngine;
let gateway: Gateway;

beforeAll(async () => {
  engine = await ScriptedEngine.start();
  gateway = await Gateway.start({ models: [{ name: 'm', endpoints: [{ url: engine.url }] }] });
});

afterAll(() => Promise.all([gateway?.stop(), engine?.stop()]));

/** A frame of four bytes, for a connection's first stream. */
const frame = (type: number, value: number) => Buffer.from([0, 0, 4, type, 0, 0, 0, 0, 1, 0, 0, 0, value]);
const [data, reset, windowUpdate] = [0, 3, 8];

/** Node's client speaks through a pipe, which leaves the socket free for frames that it would not write. */
async function send(body: object) {
  const socket = connect(Number(new URL(gateway.url).port), '127.0.0.1').on('error', () => undefined);
  const [inner, outer] = duplexPair();
  socket.pipe(outer).pipe(socket);
  const session = connectHttp2(gateway.url, { createConnection: () => inner }).on('error', () => undefined);
  onTestFinished(() => [socket, session].forEach((one) => one.destroy()));
  const started = new Promise<ServerResponse>((resolve) => (engine.script = resolve));
  const stream = session.request({ ':method': 'POST', ':path': '/v1/chat/completions', 'x-api-key': gateway.key });
  stream.on('error', () => undefined).end(JSON.stringify(body));
  return { socket, stream, reply: await started };
}

describe.each([
  ['cancels its stream', frame(reset, constants.NGHTTP2_CANCEL)],
  ['closes its stream without an error', frame(reset, constants.NGHTTP2_NO_ERROR)],
  ['refuses its own stream', frame(reset, constants.NGHTTP2_REFUSED_STREAM)],
  ['sends more after its body', frame(data, 0)],
  ['widens its window by nothing', frame(windowUpdate, 0)],
])('an HTTP/2 client that %s', (_, lastFrame) => {
  test.each([
    ['before any reply', undefined, 0],
    ['during a stream', (reply) => startStream(reply).write(tokenEvent.repeat(6)), 5],
    ['during a reply that is not streamed', (reply) => reply.write('{"choices":['), 3],
  ])('%s stops the engine, and pays for its work', async (when, begin, completion_tokens) => {
    const messages = [{ role: 'user', content: 'four'.repeat(100) }];
    const { socket, stream, reply } = await send({ model: 'm', messages, stream: when === 'during a stream' });
    if (begin) await Promise.all([once(stream, 'data'), begin(reply)]);
    await Promise.all([once(reply, 'close'), socket.write(lastFrame)]);
    await expect
      .poll(() => gateway.logs({ request_id: engine.received.at(-1)?.headers['x-request-id'] }))
      .toMatchObject([{ ending: 'cancelled', prompt_tokens: 101, completion_tokens, estimated: true }]);
  });
});
