import { Causes } from './causes.js';
import type { Clock } from './clock.js';
import type { Logger } from './logging.js';
import type { OnHandshakeFailure } from './tls-listener.js';

const periodMs = 60_000;

/** Anyone who reaches the port can fail a handshake, so a few causes are logged in a minute, and each of them once. */
export function handshakeLog(listener: string, log: Logger, clock: Pick<Clock, 'nowMs'>): OnHandshakeFailure {
  const logged = new Causes();
  let periodEndMs = -Infinity;
  return (cause, peer) => {
    if (clock.nowMs() >= periodEndMs) {
      logged.clear();
      periodEndMs = clock.nowMs() + periodMs;
    }
    if (logged.add(cause)) log.warn({ listener, peer, cause }, 'a TLS handshake failed');
  };
}
