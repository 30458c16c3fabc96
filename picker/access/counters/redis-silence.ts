import type { Redis } from 'ioredis';
import { repeat } from '../../../common/chores.js';

const maxSilentSeconds = 5;

/**
 * Ends each connection to this server on which calls wait and nothing arrives, so that the client makes another. Silence is counted
 * in ticks. The client's own `socketTimeout` counts time, and so blames Redis when it was the picker that stalled.
 */
export function dropWhenSilent(redis: Redis): void {
  redis.on('connect', () => {
    const { stream } = redis;
    let [bytesRead, silentSeconds] = [0, 0];
    const stop = repeat(1000, () => {
      silentSeconds = redis.commandQueue.length > 0 && stream.bytesRead === bytesRead ? silentSeconds + 1 : 0;
      ({ bytesRead } = stream);
      if (stream.destroyed) stop();
      else if (silentSeconds >= maxSilentSeconds) stream.destroy(new Error(`no answer for ${maxSilentSeconds} s`));
    });
  });
}
