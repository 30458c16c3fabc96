import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import {
  create,
  type DescMessage,
  type DescMethodBiDiStreaming,
  type DescMethodUnary,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';
import { ChannelCredentials, Client, Metadata } from '@grpc/grpc-js';
import { type Address, formatAddress } from './address.js';
import { asBuffer } from './bytes.js';
import type { MutualTls } from './config/schema.js';
import { linkOptions, pathOf } from './grpc.js';

/** Without a key, it only checks the server. */
interface Pems {
  readonly ca: Buffer;
  readonly key?: Buffer;
  readonly cert?: Buffer;
}

/** A channel of its own. A shared one would back off for minutes, and keep a certificate that has been replaced. */
function dial(address: Address, pems: Pems | undefined): Client {
  const options = {
    ...linkOptions,
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_http_proxy': 0,
    'grpc.enable_channelz': 0,
    'grpc.enable_retries': 0,
  };
  if (!pems) return new Client(formatAddress(address), ChannelCredentials.createInsecure(), options);
  // TLS forbids an IP address as the server's name, which grpc-js would send. The certificate is still checked for the address.
  const name = isIP(address.host) === 0 ? {} : { 'grpc.ssl_target_name_override': 'llmgw' };
  const credentials = ChannelCredentials.createSsl(pems.ca, pems.key, pems.cert, {
    checkServerIdentity: (_, certificate) => checkServerIdentity(address.host, certificate),
  });
  return new Client(formatAddress(address), credentials, { ...options, ...name });
}

/** Without a certificate of its own. It rejects with grpc-js's `ServiceError`. */
export function callOnce<Sent extends DescMessage, Received extends DescMessage>(
  { address, ca, limitMs }: { address: Address; ca: string; limitMs: number },
  method: DescMethodUnary<Sent, Received>,
  request: MessageShape<Sent>,
): Promise<MessageShape<Received>> {
  const client = dial(address, { ca: Buffer.from(ca) });
  return new Promise<MessageShape<Received>>((resolve, reject) => {
    client.makeUnaryRequest(
      pathOf(method),
      (message) => asBuffer(toBinary(method.input, message)),
      (bytes) => fromBinary(method.output, bytes),
      request,
      { deadline: Date.now() + limitMs },
      (error, reply) => (reply ? resolve(reply) : reject(error ?? new Error('no reply'))),
    );
  }).finally(() => client.close());
}

export interface Conversation<Sent extends DescMessage, Received extends DescMessage> {
  /** Ends when the other side ends, and throws if the stream breaks. */
  readonly received: AsyncIterable<MessageShape<Received>>;
  /** Does nothing once the stream is over. */
  send(message: MessageInitShape<Sent>): void;
  /** Says that nothing more will be sent. */
  end(): void;
  /** Breaks the stream off, without waiting for the other side. */
  cancel(): void;
  /** The other side's. Call it before anything is awaited. It rejects if the stream breaks or the time is up. */
  headers(limitMs: number): Promise<Record<string, string | Buffer | undefined>>;
}

interface Callee {
  readonly address: Address;
  readonly tls: MutualTls | undefined;
  readonly headers?: Readonly<Record<string, string>>;
}

/** Holds one stream, on a connection of its own, for as long as `talk` runs. */
export async function converse<Sent extends DescMessage, Received extends DescMessage>(
  { address, tls, headers = {} }: Callee,
  method: DescMethodBiDiStreaming<Sent, Received>,
  talk: (conversation: Conversation<Sent, Received>) => Promise<void>,
): Promise<void> {
  const client = dial(
    address,
    tls && { ca: readFileSync(tls.ca), key: readFileSync(tls.key), cert: readFileSync(tls.cert) },
  );
  const stream = client.makeBidiStreamRequest(
    pathOf(method),
    (message: MessageInitShape<Sent>) => asBuffer(toBinary(method.input, create(method.input, message))),
    (bytes) => fromBinary(method.output, bytes, { readUnknownFields: false }),
    Metadata.fromHttp2Headers(headers),
  );
  try {
    await talk({
      received: stream.on('error', () => undefined),
      send(message) {
        if (stream.writable) stream.write(message);
      },
      end: () => void stream.end(),
      cancel: () => stream.cancel(),
      async headers(limitMs) {
        const signal = AbortSignal.timeout(limitMs);
        const [metadata] = (await once(stream, 'metadata', { signal }).catch((error: unknown) => {
          throw signal.aborted
            ? new Error(`${formatAddress(address)} gave no answer within ${limitMs / 1000} s`)
            : error;
        })) as [Metadata];
        return metadata.getMap();
      },
    });
  } finally {
    stream.cancel();
    client.close();
  }
}
