// A control leads under one epoch, and for one store, for as long as its process lives. So a stream's headers speak for every message on it.
import { Metadata, type ServerDuplexStream, status } from '@grpc/grpc-js';
import { failStream } from './grpc.js';

export const epochHeader = 'llmgw-epoch';

/** A follower names the store that it belongs to, if any, and the leader its own. */
export const storeHeader = 'llmgw-store';

export const storeIdPattern = /^store_[0-9a-f]{12}$/;

export interface Term {
  readonly epoch: number;
  readonly storeId: string;
  /** Why those who belong to this store may not follow, if they may not. */
  refusalOf(storeId: string): string | undefined;
}

/** Sends the epoch before the follower has said anything, so that it can leave a deposed leader without a word. */
export function underTerm<
  Stream extends Pick<ServerDuplexStream<unknown, unknown>, 'metadata' | 'sendMetadata' | 'emit'>,
>(term: Term, serve: (stream: Stream) => void): (stream: Stream) => void {
  return (stream) => {
    const [theirs] = stream.metadata.get(storeHeader);
    const details = theirs === undefined ? undefined : term.refusalOf(theirs.toString());
    // Without the epoch, which would keep the follower from returning to its own leader.
    if (details !== undefined) {
      failStream(stream, status.FAILED_PRECONDITION, details);
      return;
    }
    const metadata = new Metadata();
    metadata.set(epochHeader, String(term.epoch));
    metadata.set(storeHeader, term.storeId);
    stream.sendMetadata(metadata);
    serve(stream);
  };
}
