// Ends the connections that the Redis client would keep though they are of no use, so that it makes others.
import type { Socket } from 'node:net';
import { AbstractConnector, type Redis } from 'ioredis';
import { watchForSilence } from '../../../common/silence.js';

const maxSilentSeconds = 5;
const sockets = new WeakMap<AbstractConnector, Socket>();

/**
 * Ends each connection on which calls wait and nothing arrives. The client's own `socketTimeout` counts time, and so
 * blames Redis when it was the picker that stalled.
 */
export function dropWhenSilent(redis: Redis): void {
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
export function dropWhenBroken(): void {
  Object.defineProperty(AbstractConnector.prototype, 'stream', {
    configurable: true,
    get(this: AbstractConnector): Socket | undefined {
      return sockets.get(this);
    },
    set(this: AbstractConnector, socket: Socket): void {
      socket.on('error', () => socket.destroy());
      sockets.set(this, socket);
    },
  });
}
