import { type EventEmitter, once } from 'node:events';
import { createServer, type Server as Listener } from 'node:net';
import { type DescMethod, type DescService, fromBinary, type Message, toBinary } from '@bufbuild/protobuf';
import { type Server, ServerCredentials, type ServiceDefinition, type status } from '@grpc/grpc-js';
import { type Address, cannotListen } from './address.js';
import { asBuffer } from './bytes.js';
import { systemClock } from './clock.js';
import type { MutualTls } from './config/schema.js';
import { handshakeLog } from './handshake-log.js';
import type { Logger } from './logging.js';
import { isNodeCertificate } from './pki/identity.js';
import { type Acceptor, type ChooseAcceptor, tlsListener } from './tls-listener.js';

/**
 * Lets grpc-js serve a service that protobuf-es describes. Handlers go by the methods' lower-camel-case names, and answer with a
 * message or with its bytes.
 */
export function serviceDefinition(service: DescService, readUnknownFields = false): ServiceDefinition {
  return Object.fromEntries(
    service.methods.map((method) => {
      const { localName, methodKind, input, output } = method;
      return [
        localName,
        {
          path: pathOf(method),
          requestStream: methodKind === 'client_streaming' || methodKind === 'bidi_streaming',
          responseStream: methodKind === 'server_streaming' || methodKind === 'bidi_streaming',
          requestSerialize: (message: Message) => asBuffer(toBinary(input, message)),
          requestDeserialize: (bytes: Buffer) => fromBinary(input, bytes, { readUnknownFields }),
          responseSerialize: (message: Message | Buffer) =>
            Buffer.isBuffer(message) ? message : asBuffer(toBinary(output, message)),
          responseDeserialize: (bytes: Buffer) => fromBinary(output, bytes, { readUnknownFields: false }),
        },
      ];
    }),
  );
}

export function pathOf({ parent, name }: DescMethod): string {
  return `/${parent.typeName}/${name}`;
}

/** Ends a served stream with a status, which grpc-js takes as an event. */
export function failStream(stream: Pick<EventEmitter, 'emit'>, code: status, details: string): void {
  stream.emit('error', { code, details });
}

/** For both ends of a long stream. Only a ping finds a peer that is frozen or cut off. */
export const linkOptions = {
  'grpc.keepalive_time_ms': 5000,
  'grpc.keepalive_timeout_ms': 10_000,
  // After a refused call grpc-js dials once more, though its channel is closed, and would keep that connection for ever.
  'grpc.max_connection_idle_ms': 5000,
  'grpc.max_receive_message_length': 64 * 2 ** 20,
};

export function acceptorOf(server: Server): Acceptor {
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  return (socket) => injector.injectConnection(socket);
}

/**
 * `setting` names the address in the config. With TLS, `choose` says which acceptor a client gets. Unless it is given, only a
 * trusted client gets one, and no node: a node must not pose as a picker or as Envoy. Failed handshakes go to `log`.
 */
export async function listen(
  accept: Acceptor,
  setting: string,
  {
    listen: address,
    tls,
    otherProtocols = [],
    log,
  }: { listen: Address; tls?: MutualTls; otherProtocols?: string[]; log?: Logger },
  choose: ChooseAcceptor = (certificate) => (certificate && !isNodeCertificate(certificate) ? accept : undefined),
): Promise<Listener> {
  try {
    const listener = tls
      ? tlsListener(tls, ['h2', ...otherProtocols], choose, log && handshakeLog(setting, log, systemClock))
      : createServer({ noDelay: true }, accept);
    await once(listener.listen(address.port, address.host), 'listening');
    return listener;
  } catch (cause) {
    throw cannotListen(setting, address, cause);
  }
}
