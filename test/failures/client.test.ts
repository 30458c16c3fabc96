import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { ScriptedEngine, startStream } from '../harness/scripted-engine.js';

test('a client that asked for the connection to close, and pauses near the end, gets the whole reply', async () => {
  const engine = await forThisTest(ScriptedEngine.start());
  const gateway = await forThisTest(Gateway.start({ models: [{ name: 'm', endpoints: [{ url: engine.url }] }] }));
  const started = new Promise<ServerResponse>((resolve) => (engine.script = (reply) => resolve(startStream(reply))));
  const body = '{"model":"m","stream":true}';
  const socket = connect(Number(new URL(gateway.url).port), '127.0.0.1').pause();
  socket.write(
    `POST /v1/chat/completions HTTP/1.1\r\nhost: llmgw\r\nconnection: close\r\nx-api-key: ${gateway.key}\r\n` +
      `content-length: ${body.length}\r\n\r\n${body}`,
  );
  await once(socket, 'connect');

  // Fills the kernel's buffers. Envoy must have read each step before the next, or a few add up and it holds the engine back.
  const reply = await started;
  const isBackedUp = async () => (await gateway.envoyStat('http.gateway.downstream_cx_tx_bytes_buffered')) > 0;
  const read = () => gateway.envoyStat('cluster.engines.upstream_cx_rx_bytes_total');
  while (!((await isBackedUp()) && (await isBackedUp()))) {
    reply.write(`: ${'x'.repeat(8000)}\n\n`);
    await expect.poll(read, { interval: 1 }).toBe(reply.socket?.bytesWritten);
  }
  reply.end('data: [DONE]\n\n');
  await expect.poll(() => gateway.logs({ msg: 'request', ending: 'completed' })).toHaveLength(1);

  // Three health checks take two to three seconds: more than the one that Envoy waits by default, and well under our five.
  const checks = () => gateway.envoyStat('cluster.pickers.health_check.attempt');
  const before = await checks();
  await expect.poll(checks).toBeGreaterThanOrEqual(before + 3);
  expect((await text(socket)).slice(-100)).toContain('data: [DONE]');
});
