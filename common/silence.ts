import type { Socket } from 'node:net';
import { repeat } from './chores.js';

interface Watch {
  readonly maxSeconds: number;
  /** Whether anything should be arriving. By default, always. */
  readonly isAwaited?: () => boolean;
  /** It must destroy the socket. */
  readonly onSilent: () => void;
}

/** Silence is counted in ticks and not in time, so that a process which has stalled does not blame the other end. */
export function watchForSilence(socket: Socket, { maxSeconds, isAwaited = () => true, onSilent }: Watch): void {
  let [bytesRead, silentSeconds] = [0, 0];
  const stop = repeat(1000, () => {
    silentSeconds = isAwaited() && socket.bytesRead === bytesRead ? silentSeconds + 1 : 0;
    ({ bytesRead } = socket);
    if (socket.destroyed) stop();
    else if (silentSeconds >= maxSeconds) onSilent();
  });
}
