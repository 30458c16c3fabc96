import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect as connectPlain } from 'node:net';
import { connect, type ConnectionOptions } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { selfSigned } from '../test/harness/certificate.js';
import { tlsListener } from './tls-listener.js';

test('a refused certificate is reported, and a port check or a welcome client without one is not', async () => {
  const [own, foreign] = [selfSigned(), selfSigned()];
  const causes: string[] = [];
  const listener = tlsListener(
    { ...own, ca: own.cert },
    ['h2'],
    () => (socket) => socket.end(),
    (cause) => causes.push(cause),
  );
  onTestFinished(() => void listener.close());
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const address = { host: '127.0.0.1', port: (listener.address() as AddressInfo).port };
  const call = (options: ConnectionOptions): Promise<unknown> =>
    once(connect({ ...address, ca: readFileSync(own.cert), ...options }).resume(), 'close');

  connectPlain(address).end();
  await once(listener, 'tlsClientError');
  await call({});
  await call({ cert: readFileSync(own.cert), key: readFileSync(own.key) });
  expect(causes).toEqual([]);

  await call({ cert: readFileSync(foreign.cert), key: readFileSync(foreign.key) });
  expect(causes.splice(0)).toEqual([expect.stringContaining('SELF_SIGNED')]);

  // OpenSSL sends an alert for an authority that it does not know, where Node's client only hangs up.
  execFile('openssl', ['s_client', '-connect', `${address.host}:${address.port}`, '-verify_return_error']);
  await once(listener, 'tlsClientError');
  connectPlain(address)
    .on('error', () => undefined)
    .end('GET / HTTP/1.1\r\n\r\n');
  await once(listener, 'tlsClientError');
  expect(causes).toEqual([expect.stringContaining('may not trust'), expect.stringContaining('uses TLS')]);
});
