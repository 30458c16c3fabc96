import { once } from 'node:events';
import { connect } from 'node:http2';
import { createConnection } from 'node:net';
import { Duplex, PassThrough } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { parseConfig } from '../common/config/load.js';
import { freeAddress } from '../deploy/local/ports.js';
import { GrpcServer } from './grpc-server.js';

test('gRPC loses none of a large first read, though its first byte is looked at', async () => {
  const address = await freeAddress();
  const models = [{ name: 'm', endpoints: [{ url: 'http://127.0.0.1:1' }] }];
  const text = JSON.stringify({ picker: { listen: `127.0.0.1:${address.port}` }, models });
  const server = new GrpcServer(parseConfig('a.yaml', text).config, {});
  await server.listen((peer) => peer.destroy());
  onTestFinished(() => server.refuseNewStreams());

  // A health check for a service whose name is 32 KiB long, which leaves together with HTTP/2's preface.
  const message = Buffer.concat([Buffer.of(0, 0, 0, 0x80, 4, 10, 0x80, 0x80, 2), Buffer.alloc(2 ** 15, 'x')]);
  const [socket, outgoing] = [createConnection(address), new PassThrough()];
  const gathered: Buffer[] = [];
  outgoing.on('data', (chunk) => {
    gathered.push(chunk);
    if (socket.bytesWritten > 0 || Buffer.concat(gathered).length > message.length)
      socket.write(Buffer.concat(gathered.splice(0)));
  });
  const link = Duplex.from({ readable: socket.pipe(new PassThrough()), writable: outgoing }).on(
    'error',
    () => undefined,
  );
  const session = connect('http://picker', { createConnection: () => link });
  onTestFinished(() => void [session.destroy(), socket.destroy()]);
  const headers = { ':method': 'POST', ':path': '/grpc.health.v1.Health/Check', 'content-type': 'application/grpc' };
  const [reply] = await once(session.request(headers).end(message), 'response');
  expect([reply['grpc-status'], reply['grpc-message']]).toEqual(['5', expect.stringContaining('x'.repeat(2 ** 15))]);
});
