/** The private parts of a grpc-js stream that this needs. If they change, its test fails, and it does nothing. */
interface Internals {
  readonly call?: {
    readonly decoder?: { readonly readState: number; readCompressFlag: Buffer; readPartialMessage: Buffer[] };
  };
}

const betweenMessages = 0;
const noBytes = Buffer.alloc(0);

/**
 * grpc-js keeps the socket reads that brought a stream's last message until its next. That is a whole body, or else 64 KB of
 * other requests' bodies, for as long as a reply takes.
 */
export function dropReadBuffers(stream: object): void {
  const decoder = (stream as Internals).call?.decoder;
  if (decoder?.readState !== betweenMessages) return;
  decoder.readCompressFlag = noBytes;
  decoder.readPartialMessage = [];
}
