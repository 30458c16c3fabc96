// The picker's messages to Envoy.
import { create, type JsonObject, type MessageInitShape } from '@bufbuild/protobuf';
import { durationFromMs } from '@bufbuild/protobuf/wkt';
import { pickerReplyDetails, queueGraceMs } from '../../common/envoy-contract.js';
import { HeaderValueOption_HeaderAppendAction } from '../../proto/gen/envoy/config/core/v3/base_pb.js';
import {
  ProcessingMode_BodySendMode,
  ProcessingMode_HeaderSendMode,
} from '../../proto/gen/envoy/extensions/filters/http/ext_proc/v3/processing_mode_pb.js';
import {
  CommonResponse_ResponseStatus,
  type CommonResponseSchema,
  type HeaderMutationSchema,
  type ProcessingResponse,
  ProcessingResponseSchema,
} from '../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';

export type Headers = Readonly<Record<string, string>>;

interface Changes {
  readonly set?: Headers;
  readonly remove?: string[];
  readonly body?: Uint8Array;
}

function headerMutation({ set = {}, remove, body }: Changes): MessageInitShape<typeof HeaderMutationSchema> {
  // Envoy answers 500 if a new body does not come with its length.
  const headers = body ? { ...set, 'content-length': String(body.length) } : set;
  return {
    removeHeaders: remove,
    setHeaders: Object.entries(headers).map(([key, value]) => ({
      header: { key, rawValue: Buffer.from(value) },
      appendAction: HeaderValueOption_HeaderAppendAction.OVERWRITE_IF_EXISTS_OR_ADD,
    })),
  };
}

function changed(changes: Changes): MessageInitShape<typeof CommonResponseSchema> {
  return {
    headerMutation: headerMutation(changes),
    bodyMutation: changes.body && { mutation: { case: 'body', value: changes.body } },
  };
}

export function continueRequest(changes: Changes): ProcessingResponse {
  return create(ProcessingResponseSchema, {
    response: { case: 'requestHeaders', value: { response: changed(changes) } },
  });
}

/** Has Envoy wait for the reply to the body until a little after the picker would give up on it. */
export function keepWaiting(ttlMs: number): ProcessingResponse {
  return create(ProcessingResponseSchema, { overrideMessageTimeout: durationFromMs(ttlMs + queueGraceMs) });
}

/** Has Envoy match its routes again, now on this metadata. */
export function routeRequest(changes: Changes, dynamicMetadata: JsonObject): ProcessingResponse {
  return create(ProcessingResponseSchema, {
    response: { case: 'requestBody', value: { response: { ...changed(changes), clearRouteCache: true } } },
    dynamicMetadata,
  });
}

/** With a body, this gives one to a reply that had none. */
export function continueResponse(changes: Changes): ProcessingResponse {
  const status = CommonResponse_ResponseStatus[changes.body ? 'CONTINUE_AND_REPLACE' : 'CONTINUE'];
  return create(ProcessingResponseSchema, {
    response: { case: 'responseHeaders', value: { response: { ...changed(changes), status } } },
  });
}

/** Envoy holds the headers back, and sends the picker the body of this one reply. */
export function askForResponseBody(changes: Changes): ProcessingResponse {
  return create(ProcessingResponseSchema, {
    response: { case: 'responseHeaders', value: { response: changed(changes) } },
    modeOverride: {
      responseBodyMode: ProcessingMode_BodySendMode.BUFFERED,
      responseTrailerMode: ProcessingMode_HeaderSendMode.SEND,
    },
  });
}

export function replaceResponse(changes: Changes): ProcessingResponse {
  return create(ProcessingResponseSchema, {
    response: { case: 'responseBody', value: { response: changed(changes) } },
  });
}

export function continueTrailers(phase: 'requestTrailers' | 'responseTrailers'): ProcessingResponse {
  return create(ProcessingResponseSchema, { response: { case: phase, value: {} } });
}

interface Answer {
  readonly status: number;
  readonly json: object;
  /** One word for the access log. */
  readonly reason: string;
  readonly headers?: Headers;
  readonly dynamicMetadata?: JsonObject;
}

/** Ends the request with the picker's own reply. */
export function answer({ status, json, reason, headers, dynamicMetadata }: Answer): ProcessingResponse {
  return create(ProcessingResponseSchema, {
    response: {
      case: 'immediateResponse',
      value: {
        // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the enum's values are HTTP's statuses
        status: { code: status },
        headers: headerMutation({ set: { ...headers, 'content-type': 'application/json' } }),
        body: Buffer.from(JSON.stringify(json)),
        details: pickerReplyDetails + reason,
      },
    },
    dynamicMetadata,
  });
}
