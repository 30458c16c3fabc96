import type { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { createServer, type SecureContextOptions, type Server as Listener, type TLSSocket } from 'node:tls';
import type { MutualTls } from './config/schema.js';
import { codeOf } from './errors.js';

/** Takes over a connection. */
export type Acceptor = (socket: Socket) => void;

/** It is given the client's certificate only if the authority vouches for that. */
export type ChooseAcceptor = (certificate: X509Certificate | undefined) => Acceptor | undefined;

/** `cause` holds nothing that the client wrote. The address of one that has hung up is no longer known. */
export type OnHandshakeFailure = (cause: string, peer: string | undefined) => void;

const reloadMs = 1000;

/**
 * Ends TLS itself, and hands each connection to the acceptor that `choose` names for its client, or closes it. So a
 * certificate is judged once for a connection, not for each call.
 */
export function tlsListener(
  files: MutualTls,
  protocols: string[],
  choose: ChooseAcceptor,
  onFailure?: OnHandshakeFailure,
): Listener {
  const options = { ALPNProtocols: protocols, requestCert: true, rejectUnauthorized: false, handshakeTimeout: 10_000 };
  const listener = createServer({ ...readContext(files), ...options, noDelay: true }, (socket) => {
    const accept = choose(socket.authorized ? socket.getPeerX509Certificate() : undefined);
    const refusal = onFailure && refusalOf(socket, accept !== undefined);
    if (refusal) onFailure(refusal, socket.remoteAddress);
    if (accept) accept(socket);
    else socket.destroy();
  });
  listener.on('tlsClientError', (error, socket) => {
    const code = codeOf(error) ?? 'an unknown error';
    const fix = code.includes('ALERT')
      ? "the client may not trust this port's certificate"
      : 'check that the client uses TLS';
    if (code !== 'ECONNRESET') onFailure?.(`${code}; ${fix}`, socket.remoteAddress);
    // Our clients name a server, and hang up on a certificate that they refuse. A check of the port names none.
    else if (socket.servername)
      onFailure?.("the client hung up, so it may not trust this port's certificate; see its log", socket.remoteAddress);
    socket.destroy();
  });
  followFiles(listener, files);
  return listener;
}

/** A client that is accepted without a certificate, as a node is to enrol, has not failed. */
function refusalOf(socket: TLSSocket, isAccepted: boolean): string | undefined {
  if (socket.authorized) return isAccepted ? undefined : "the client's certificate is not for this port";
  if (socket.getPeerX509Certificate())
    return `the client's certificate is refused (${String(socket.authorizationError)}); it must be in date, and from this port's \`ca\``;
  return isAccepted ? undefined : 'the client has no certificate';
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
