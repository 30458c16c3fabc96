// The fields of full-duplex mode. Our copy of Envoy's protos is older than they are, so they travel as unknown fields.
import { fromBinary } from '@bufbuild/protobuf';
import { BinaryReader } from '@bufbuild/protobuf/wire';
import type { ProcessingRequest } from '../../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import { ProtocolConfigurationSchema, StreamedBodySchema } from '../../../proto/gen/llmgw/v1/full_duplex_pb.js';
import { changedBody, reply } from '../replies.js';
import { field } from '../wire.js';

const fieldNumbers = { streamedResponse: 3, protocolConfig: 11 };
const fullDuplexStreamed = 4;

/** Envoy asks for chunks of at most 64 KB. */
const maxChunkBytes = 62_000;

/** Takes a stream's first message. An Envoy that is too old to say is believed. */
export function isFullDuplex({ $unknown }: ProcessingRequest): boolean {
  const found = $unknown?.find(({ no }) => no === fieldNumbers.protocolConfig);
  const modes = found && fromBinary(ProtocolConfigurationSchema, new BinaryReader(found.data).bytes());
  return !modes || (modes.requestBodyMode === fullDuplexStreamed && modes.responseBodyMode === fullDuplexStreamed);
}

export function* chunksOf(phase: 'requestBody' | 'responseBody', bytes: Uint8Array, isLast: boolean): Iterable<Buffer> {
  for (let at = 0; at < bytes.length || (at === 0 && isLast); at += maxChunkBytes) {
    const body = bytes.subarray(at, at + maxChunkBytes);
    const isEnd = isLast && at + body.length === bytes.length;
    const chunk = [
      field(StreamedBodySchema.field.body, body),
      field(StreamedBodySchema.field.endOfStream, Number(isEnd)),
    ];
    yield reply(phase, [changedBody(field({ number: fieldNumbers.streamedResponse }, chunk))]);
  }
}
