import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { type DescService, fromBinary, type Message, toBinary } from '@bufbuild/protobuf';
import {
  ChannelCredentials,
  logVerbosity,
  type Server,
  ServerCredentials,
  type ServiceDefinition,
  setLogVerbosity,
} from '@grpc/grpc-js';
import { type Address, cannotListen, formatAddress } from './address.js';
import type { MutualTls } from './config/schema.js';

/** Lets grpc-js serve a service that protobuf-es describes. Handlers go by the methods' lower-camel-case names. */
export function serviceDefinition(service: DescService): ServiceDefinition {
  return Object.fromEntries(
    service.methods.map(({ localName, name, methodKind, input, output }) => [
      localName,
      {
        path: `/${service.typeName}/${name}`,
        requestStream: methodKind === 'client_streaming' || methodKind === 'bidi_streaming',
        responseStream: methodKind === 'server_streaming' || methodKind === 'bidi_streaming',
        requestSerialize: (message: Message) => asBuffer(toBinary(input, message)),
        requestDeserialize: (bytes: Buffer) => fromBinary(input, bytes, { readUnknownFields: false }),
        responseSerialize: (message: Message) => asBuffer(toBinary(output, message)),
        responseDeserialize: (bytes: Buffer) => fromBinary(output, bytes, { readUnknownFields: false }),
      },
    ]),
  );
}

/** A view, not a copy. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

function serverCredentials(tls: MutualTls | undefined): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  const identity = { cert_chain: readFileSync(tls.cert), private_key: readFileSync(tls.key) };
  return ServerCredentials.createSsl(readFileSync(tls.ca), [identity], true);
}

export function channelCredentials(tls: MutualTls | undefined): ChannelCredentials {
  if (!tls) return ChannelCredentials.createInsecure();
  return ChannelCredentials.createSsl(readFileSync(tls.ca), readFileSync(tls.key), readFileSync(tls.cert));
}

/** For both ends of a long stream. Only a ping finds a peer that is frozen or cut off. */
export const linkOptions = {
  'grpc.keepalive_time_ms': 5000,
  'grpc.keepalive_timeout_ms': 10_000,
  'grpc.max_receive_message_length': 64 * 2 ** 20,
};

/** Starts a server that has its services. `setting` names the address in the config. */
export async function listen(
  server: Server,
  setting: string,
  { listen: address, tls }: { listen: Address; tls?: MutualTls },
): Promise<void> {
  // grpc-js would print what it also throws.
  if (!process.env.GRPC_VERBOSITY) setLogVerbosity(logVerbosity.NONE);
  const bind = promisify(server.bindAsync.bind(server));
  await bind(formatAddress(address), serverCredentials(tls)).catch((cause: unknown) => {
    throw cannotListen(setting, address, cause);
  });
}
