import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/**
 * A TCP relay on loopback. While it is cut nothing passes, not even a close. What was sent meanwhile arrives when it heals, as TCP's
 * retransmissions would.
 */
class Link {
  readonly server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => this.#accept(near));
  readonly #sockets = new Set<Socket>();
  #delayed: (() => void)[] | undefined;

  constructor(
    readonly ends: readonly [string, string],
    private readonly port: number,
  ) {}

  cut(): void {
    this.#delayed ??= [];
  }

  heal(): void {
    const delayed = this.#delayed ?? [];
    this.#delayed = undefined;
    for (const deliver of delayed) deliver();
  }

  close(): void {
    this.server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #accept(near: Socket): void {
    this.#keep(near);
    // Across a real partition this connection would never have opened, so nothing sent on it may arrive.
    if (this.#delayed) return void this.#delayed.push(() => near.destroy());
    const far = this.#keep(connect({ host: '127.0.0.1', port: this.port, allowHalfOpen: true, noDelay: true }));
    this.#forward(near, far);
    this.#forward(far, near);
  }

  #forward(from: Socket, to: Socket): void {
    const pass = (deliver: () => void) => (this.#delayed ? this.#delayed.push(deliver) : deliver());
    from.on('data', (bytes) => pass(() => to.write(bytes)));
    from.on('end', () => pass(() => to.end()));
    from.on('close', () => pass(() => to.destroySoon()));
  }

  #keep(socket: Socket): Socket {
    this.#sockets.add(socket);
    return socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket));
  }
}

/** Each part reaches each other one through a link of its own, so that any two can be parted. */
export class Network {
  readonly #links: Link[] = [];

  /** Returns the address at which `from` reaches this port of `to`. */
  async link(from: string, to: string, port: number): Promise<string> {
    const link = new Link([from, to], port);
    this.#links.push(link);
    await once(link.server.listen(0, '127.0.0.1'), 'listening');
    return `127.0.0.1:${(link.server.address() as AddressInfo).port}`;
  }

  /** Cuts a part off from those whose names begin with `others`: by default, from all. */
  cut(part: string, others = ''): void {
    for (const link of this.#links) {
      const [other] = link.ends.filter((end) => end !== part);
      if (link.ends.includes(part) && other?.startsWith(others)) link.cut();
    }
  }

  heal(): void {
    for (const link of this.#links) link.heal();
  }

  close(): void {
    for (const link of this.#links) link.close();
  }
}
