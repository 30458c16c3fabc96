import type { Socket } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { RedisScript } from '../../picker/access/counters/redis.js';
import { selfSigned } from '../harness/certificate.js';
import { forThisTest } from '../harness/lifetime.js';
import { Redis } from '../harness/redis.js';
import { RedisCluster, RedisSentinels } from '../harness/redis-groups.js';
import { relayTo } from '../harness/relay.js';

/** A TLS record of application data, whose 32 bytes do not decrypt. */
const badRecord = Buffer.concat([Buffer.from([23, 3, 3, 0, 32]), Buffer.alloc(32)]);

/** The server's part ends in one write, with its certificate. A short request for another hello may come first. */
const endsHandshake = (bytes: Buffer) => bytes.length > 500;

/** On its first `spoilt` connections, a bad record arrives together with the server's handshake. */
async function spoilingRelay(target: number, spoilt: number) {
  const clients: Socket[] = [];
  const port = await relayTo(target, (client, server) => {
    for (const socket of [client, server]) socket.on('close', () => [client, server].forEach((end) => end.destroy()));
    client.pipe(server);
    const isSpoilt = clients.push(client) <= spoilt;
    server.on('data', (bytes) =>
      client.write(isSpoilt && endsHandshake(bytes) ? Buffer.concat([bytes, badRecord]) : bytes),
    );
  });
  return { clients, port };
}

/** Each gives the server that a URL names, and the URL's form. */
const layouts = {
  standalone: async (tls) => [await forThisTest(Redis.start({ tls })), 'rediss://HOST'],
  sentinels: async (tls) => [
    (await forThisTest(RedisSentinels.start({ tls }))).sentinels[0],
    'rediss+sentinel://HOST/main',
  ],
  cluster: async (tls) => [(await forThisTest(RedisCluster.start({ tls }))).nodes[0], 'rediss+cluster://HOST'],
};

async function throughRelay(layout: keyof typeof layouts, { spoilt = 0, host = '127.0.0.1' } = {}) {
  const pair = selfSigned();
  const [server, form] = await layouts[layout](pair);
  const { clients, port } = await spoilingRelay(server.port, spoilt);
  const crashes: Error[] = [];
  const record = (error: Error) => crashes.push(error);
  process.on('uncaughtExceptionMonitor', record);
  onTestFinished(() => void process.off('uncaughtExceptionMonitor', record));
  const url = form.replace('HOST', `${host}:${port}`);
  const script = new RedisScript({ url, tls: { ca: pair.cert, ...pair }, timeoutMs: 30_000 });
  onTestFinished(() => script.close());
  return { script, clients, crashes };
}

test.each(['standalone', 'sentinels', 'cluster'] as const)(
  '%s: a picker outlives TLS connections that break as they begin, and makes another',
  async (layout) => {
    const { script, clients, crashes } = await throughRelay(layout, { spoilt: 3 });
    await expect.poll(() => script.probe('all')).toBe('OK');
    expect(clients.length).toBeGreaterThan(3);
    expect(crashes).toEqual([]);
  },
);

test('a certificate for another name is reported, whatever arrives with it', async () => {
  const { script, crashes } = await throughRelay('standalone', { spoilt: Infinity, host: 'localhost' });
  await expect(script.check()).rejects.toThrow('has a certificate for another name');
  expect(crashes).toEqual([]);
});

test('a TLS connection that breaks while it is idle is replaced before a request needs it', async () => {
  const { script, clients, crashes } = await throughRelay('standalone');
  await expect.poll(() => script.probe('all')).toBe('OK');
  const reconnected = vi.fn();
  script.onNewConnection(reconnected);
  // If Redis heard the picker's alert, it would hang up, and the picker would not have to.
  clients.at(-1).unpipe().write(badRecord);
  await expect.poll(() => reconnected.mock.calls.length).toBe(1);
  expect(await script.probe('all')).toBe('OK');
  expect(crashes).toEqual([]);
});
