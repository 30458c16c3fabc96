// The picker's messages to Envoy, as bytes.
import { DurationSchema, StructSchema, ValueSchema } from '@bufbuild/protobuf/wkt';
import { pickerReplyDetails } from '../../common/envoy-contract.js';
import { sum } from '../../common/sum.js';
import {
  HeaderValueOption_HeaderAppendAction,
  HeaderValueOptionSchema,
  HeaderValueSchema,
} from '../../proto/gen/envoy/config/core/v3/base_pb.js';
import {
  ProcessingMode_BodySendMode,
  ProcessingMode_HeaderSendMode,
  ProcessingModeSchema,
} from '../../proto/gen/envoy/extensions/filters/http/ext_proc/v3/processing_mode_pb.js';
import {
  BodyMutationSchema,
  BodyResponseSchema,
  CommonResponse_ResponseStatus,
  CommonResponseSchema,
  HeaderMutationSchema,
  HeadersResponseSchema,
  ImmediateResponseSchema,
  ProcessingResponseSchema,
} from '../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import { HttpStatusSchema } from '../../proto/gen/envoy/type/v3/http_status_pb.js';
import type { Answer, Changes } from './step.js';
import { encode, field, type Fields, piece } from './wire.js';

export interface Metadata {
  readonly [key: string]: string | boolean | Metadata | undefined;
}

const [response, common, immediate] = [
  ProcessingResponseSchema.field,
  CommonResponseSchema.field,
  ImmediateResponseSchema.field,
];

/** `own` are the fields of a `CommonResponse`, and `others` those beside it. */
export function reply(phase: `${'request' | 'response'}${'Headers' | 'Body'}`, own: Fields, ...others: Fields): Buffer {
  const wrapper = phase.endsWith('Body') ? BodyResponseSchema : HeadersResponseSchema;
  return encode([field(response[phase], [field(wrapper.field.response, own)]), ...others]);
}

export function trailers(phase: 'requestTrailers' | 'responseTrailers'): Buffer {
  return encode([field(response[phase], [])]);
}

export function answer({ status, json, reason, headers }: Answer, metadata?: Metadata): Buffer {
  return encode([
    field(response.immediateResponse, [
      field(immediate.status, [field(HttpStatusSchema.field.code, status)]),
      field(immediate.headers, headerMutation({ set: { ...headers, 'content-type': 'application/json' } })),
      field(immediate.body, JSON.stringify(json)),
      field(immediate.details, pickerReplyDetails + reason),
    ]),
    metadata && withMetadata(metadata),
  ]);
}

export function waitLonger(limitMs: number): Buffer {
  return encode([
    field(response.overrideMessageTimeout, [field(DurationSchema.field.seconds, Math.ceil(limitMs / 1000))]),
  ]);
}

export function changedHeaders(changes: Changes): Fields[number] {
  return field(common.headerMutation, headerMutation(changes));
}

export function changedBody(mutation: Fields[number]): Fields[number] {
  return field(common.bodyMutation, [mutation]);
}

export function changed(changes: Changes): Fields {
  return [
    changedHeaders(changes),
    changes.body && changedBody(field(BodyMutationSchema.field.body, changes.body.map(piece))),
  ];
}

export const clearRouteCache = field(common.clearRouteCache, 1);

/** In a reply to headers, it gives a body to a message that had none. */
export const replaceMessage = field(common.status, CommonResponse_ResponseStatus.CONTINUE_AND_REPLACE);

/** Envoy holds the headers back, and sends the picker the body of this one reply. */
export const sendReplyBody = field(response.modeOverride, [
  field(ProcessingModeSchema.field.responseBodyMode, ProcessingMode_BodySendMode.BUFFERED),
  field(ProcessingModeSchema.field.responseTrailerMode, ProcessingMode_HeaderSendMode.SEND),
]);

export function withMetadata(metadata: Metadata): Fields[number] {
  return field(response.dynamicMetadata, struct(metadata));
}

const overwrite = field(
  HeaderValueOptionSchema.field.appendAction,
  HeaderValueOption_HeaderAppendAction.OVERWRITE_IF_EXISTS_OR_ADD,
);

function headerMutation({ set = {}, remove = [], body }: Changes): Fields {
  const [{ setHeaders, removeHeaders }, { key, rawValue }] = [HeaderMutationSchema.field, HeaderValueSchema.field];
  // Envoy answers 500 if a new body does not come with its length.
  const headers = body ? { 'content-length': String(sum(body.map(({ length }) => length))), ...set } : set;
  return [
    ...Object.entries(headers).map(([name, value]) =>
      field(setHeaders, [
        field(HeaderValueOptionSchema.field.header, [field(key, name), field(rawValue, value)]),
        overwrite,
      ]),
    ),
    ...remove.map((name) => field(removeHeaders, name)),
  ];
}

/** The same in every map. */
const mapEntry = { key: { number: 1 }, value: { number: 2 } };

function struct(metadata: Metadata): Fields {
  const { stringValue, boolValue, structValue } = ValueSchema.field;
  return Object.entries(metadata).map(([key, value]) => {
    if (value === undefined) return undefined;
    const kind =
      typeof value === 'string'
        ? field(stringValue, value)
        : typeof value === 'boolean'
          ? field(boolValue, Number(value))
          : field(structValue, struct(value));
    return field(StructSchema.field.fields, [field(mapEntry.key, key), field(mapEntry.value, [kind])]);
  });
}
