import { readFileSync } from 'node:fs';
import { type DescService, fromBinary, type Message, toBinary } from '@bufbuild/protobuf';
import { ServerCredentials, type ServiceDefinition } from '@grpc/grpc-js';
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

export function serverCredentials(tls: MutualTls | undefined): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  const identity = { cert_chain: readFileSync(tls.cert), private_key: readFileSync(tls.key) };
  return ServerCredentials.createSsl(readFileSync(tls.ca), [identity], true);
}
