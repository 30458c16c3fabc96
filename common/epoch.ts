// A control leads under one epoch for as long as its process lives, so a stream's header speaks for every message on it.
import { Metadata, type ServerDuplexStream } from '@grpc/grpc-js';

export const epochHeader = 'llmgw-epoch';

/** Sends the epoch before the follower has said anything, so that it can leave a deposed leader without a word. */
export function underEpoch<Stream extends Pick<ServerDuplexStream<unknown, unknown>, 'sendMetadata'>>(
  epoch: number,
  serve: (stream: Stream) => void,
): (stream: Stream) => void {
  return (stream) => {
    const metadata = new Metadata();
    metadata.set(epochHeader, String(epoch));
    stream.sendMetadata(metadata);
    serve(stream);
  };
}
