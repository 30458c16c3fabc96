// Ends the connections that the Redis client would keep though they are of no use, so that it makes others.
import type { Socket } from 'node:net';
import { watchForSilence } from '../../../common/silence.js';

interface Connection {
  readonly stream: Socket;
  readonly commandQueue: { readonly length: number };
  on(event: 'connect', listener: () => void): unknown;
}

const maxSilentSeconds = 5;
const sockets = new WeakMap<object, Socket>();

/**
 * Ends each connection on which calls wait and nothing arrives. The client's own `socketTimeout` counts time, and so
 * blames Redis when it was the picker that stalled.
 */
export function dropWhenSilent(redis: Connection): void {
  redis.on('connect', () => {
    const { stream } = redis;
    watchForSilence(stream, {
      maxSeconds: maxSilentSeconds,
      isAwaited: () => redis.commandQueue.length > 0,
      onSilent: () => stream.destroy(new Error(`no answer for ${maxSilentSeconds} s`)),
    });
  });
}

/**
 * A TLS socket stays open after an alert or a damaged record, and may report a second error. The client listens for only
 * one, so the second would end the process. It offers no hook on the sockets that it opens for itself, to sentinels and
 * to a cluster's nodes, but every socket is assigned to a connector's `stream`. So this holds for all clients in the process.
 */
export function dropWhenBroken(connectorPrototype: object): void {
  Object.defineProperty(connectorPrototype, 'stream', {
    configurable: true,
    get(this: object): Socket | undefined {
      return sockets.get(this);
    },
    set(this: object, socket: Socket): void {
      socket.on('error', () => socket.destroy());
      sockets.set(this, socket);
    },
  });
}
