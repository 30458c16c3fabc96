import type { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { createServer, type SecureContextOptions, type Server as Listener } from 'node:tls';
import type { MutualTls } from './config/schema.js';

/** Takes over a connection. */
export type Acceptor = (socket: Socket) => void;

/** It is given the client's certificate only if the authority vouches for that. */
export type ChooseAcceptor = (certificate: X509Certificate | undefined) => Acceptor | undefined;

const reloadMs = 1000;

/**
 * Ends TLS itself, and hands each connection to the acceptor that `choose` names for its client, or closes it. So a
 * certificate is judged once for a connection, not for each call.
 */
export function tlsListener(files: MutualTls, protocols: string[], choose: ChooseAcceptor): Listener {
  const options = { ALPNProtocols: protocols, requestCert: true, rejectUnauthorized: false, handshakeTimeout: 10_000 };
  const listener = createServer({ ...readContext(files), ...options, noDelay: true }, (socket) => {
    const accept = choose(socket.authorized ? socket.getPeerX509Certificate() : undefined);
    if (accept) accept(socket);
    else socket.destroy();
  });
  listener.on('tlsClientError', (_, socket) => socket.destroy());
  followFiles(listener, files);
  return listener;
}

/** Has a listener take up files that are replaced. */
export function followFiles(listener: Listener, files: MutualTls): void {
  let context: SecureContextOptions | undefined;
  setInterval(() => {
    try {
      const next = readContext(files);
      if (JSON.stringify(next) !== JSON.stringify(context)) listener.setSecureContext(next);
      context = next;
    } catch {
      // A key and its certificate are replaced one after the other. The old pair serves until the new one matches.
    }
  }, reloadMs).unref();
}

export function readContext({ ca, cert, key }: MutualTls): SecureContextOptions {
  return { ca: readFileSync(ca, 'utf8'), cert: readFileSync(cert, 'utf8'), key: readFileSync(key, 'utf8') };
}
