import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';

/** A TCP relay to a port on loopback, for this test only. Nothing passes but what `wire` passes. Resolves with its own port. */
export async function relayTo(port: number, wire: (client: Socket, server: Socket) => void): Promise<number> {
  const sockets: Socket[] = [];
  const relay = createServer((client) => {
    const server = connect(port, '127.0.0.1');
    for (const socket of [client, server]) sockets.push(socket.on('error', () => undefined));
    wire(client, server);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    relay.close();
    for (const socket of sockets) socket.destroy();
  });
  return (relay.address() as AddressInfo).port;
}
