// Between pickers, each message is a line of JSON on a plain or TLS socket. As gRPC, carrying it cost more than acting on it.
import { readFileSync } from 'node:fs';
import { connect, isIP, type Socket } from 'node:net';
import { StringDecoder } from 'node:string_decoder';
import { checkServerIdentity, connect as connectWithTls, TLSSocket } from 'node:tls';
import type { z } from 'zod';
import type { Address } from '../../common/address.js';
import type { MutualTls } from '../../common/config/schema.js';
import type { Acceptor } from '../../common/tls-listener.js';
import type { Receiver, Wire } from './line.js';

/** As ALPN names it. */
export const peerProtocol = 'llmgw-peer/1';

/** The ticket of a prompt with a million tokens takes under a tenth of this. */
export const maxLineLength = 16 * 2 ** 20;

/**
 * `name` is what the other's certificate must have. The socket's `data` is good only until its listeners return: `onread` spares
 * each read a buffer and the trip through Node's streams. Node offers it only to the end that dials.
 */
export function dial(address: Address, name: string, tls: MutualTls | undefined): Socket {
  const buffer = Buffer.alloc(2 ** 16);
  const callback = (bytes: number): boolean => {
    socket.emit('data', buffer.subarray(0, bytes));
    return true;
  };
  const options = { ...address, onread: { buffer, callback } };
  const socket = tls
    ? connectWithTls({
        ...options,
        ca: readFileSync(tls.ca),
        cert: readFileSync(tls.cert),
        key: readFileSync(tls.key),
        ALPNProtocols: [peerProtocol],
        servername: isIP(name) === 0 ? name : undefined,
        checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
      })
    : connect(options);
  return socket.setNoDelay();
}

/** Tells a picker's connection from gRPC's: by ALPN, or without TLS by the first byte. */
export function sharingPort(acceptPeer: Acceptor, acceptGrpc: Acceptor): Acceptor {
  return (socket) => {
    if (socket instanceof TLSSocket) {
      (socket.alpnProtocol === peerProtocol ? acceptPeer : acceptGrpc)(socket);
      return;
    }
    socket.on('error', () => socket.destroy());
    socket.once('data', (first: Buffer) => {
      socket.pause().unshift(first);
      (first.toString('latin1', 0, 1) === '{' ? acceptPeer : acceptGrpc)(socket);
    });
  };
}

/** All that is said in answer to one event goes in one write. */
export function wireTo<Sent>(socket: Socket): Wire<Sent> {
  let pending = '';
  const flush = (): void => {
    if (socket.writable) socket.write(pending);
    pending = '';
  };
  return {
    send(message) {
      if (pending === '') process.nextTick(flush);
      pending += `${JSON.stringify(message)}\n`;
    },
    close: () => void socket.destroy(),
  };
}

/** Resolves when the socket closes, with the error if it broke. It rejects if a message cannot be followed. */
export function readInto<Received>(
  receiver: Receiver<Received>,
  socket: Socket,
  schema: z.ZodType<Received>,
): Promise<Error | undefined> {
  const decoder = new StringDecoder();
  let unfinished = '';
  const read = (text: string): void => {
    const lines = text.split('\n');
    lines[0] = unfinished + (lines[0] ?? '');
    unfinished = lines.pop() ?? '';
    if (unfinished.length > maxLineLength) throw new Error(`a message is over ${maxLineLength} characters`);
    receiver.receive(lines.map((line) => schema.parse(JSON.parse(line))));
  };
  return new Promise<Error | undefined>((resolve, reject) => {
    socket.on('error', resolve).on('close', () => resolve(undefined));
    socket.on('data', (bytes: Buffer) => {
      try {
        read(decoder.write(bytes));
      } catch (error) {
        reject(error instanceof Error ? error : new Error(String(error)));
        socket.destroy();
      }
    });
    socket.resume();
  }).finally(() => receiver.closed());
}
