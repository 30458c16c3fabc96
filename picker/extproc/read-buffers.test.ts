import { once } from 'node:events';
import { promisify } from 'node:util';
import { Client, credentials, Server, ServerCredentials } from '@grpc/grpc-js';
import { expect, onTestFinished, test } from 'vitest';
import { dropReadBuffers } from './read-buffers.js';

const same = (bytes: Buffer) => bytes;

test('a stream lets go of what it has read, and loses nothing of a message that it has begun', async () => {
  const kept = (stream) =>
    Buffer.concat([stream.call.decoder.readCompressFlag, ...stream.call.decoder.readPartialMessage]).length;
  const sent = [1, 200_000, 3, 100_000].map((length, i) => Buffer.alloc(length, i + 1));
  const [received, keptBytes]: [Buffer[], number[]] = [[], []];
  const server = new Server();
  const serve = (stream) =>
    stream.on('data', (message: Buffer) => {
      const before = kept(stream);
      dropReadBuffers(stream);
      if (received.push(message) < sent.length) return;
      keptBytes.push(before, kept(stream));
      stream.end();
    });
  server.register('/s/m', serve, same, same, 'bidi');
  const port = await promisify(server.bindAsync.bind(server))('127.0.0.1:0', ServerCredentials.createInsecure());
  const client = new Client(`127.0.0.1:${port}`, credentials.createInsecure());
  onTestFinished(() => {
    client.close();
    server.forceShutdown();
  });

  const call = client.makeBidiStreamRequest('/s/m', same, same);
  for (const message of sent) call.write(message);
  await once(call.resume(), 'end');
  expect(received.map((message, i) => message.equals(sent[i]))).toEqual([true, true, true, true]);
  expect(keptBytes).toEqual([100_001, 0]);
});
