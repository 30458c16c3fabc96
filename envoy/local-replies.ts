// Envoy's own errors, in OpenAI's shape. Their causes come from Envoy's response-code details.
import type { Config } from '../common/config/schema.js';
import { inferencePaths, modelsPath, pickerReplyDetails } from '../common/envoy-contract.js';
import { errorTypeOf, type OpenAiError } from '../common/openai-error.js';
import { extension, type JsonObject } from './config-parts.js';

interface LocalReply {
  /** A CEL expression. The first that holds decides. */
  readonly when: string;
  readonly status: number;
  readonly code: string;
  readonly message: string;
}

const detailsStartWith = (prefix: string): string => `response.code_details.startsWith('${prefix}')`;

function knownReplies({ gateway }: Config): LocalReply[] {
  const served = `POST ${Object.keys(inferencePaths).join(', ')} and GET ${modelsPath}`;
  return [
    {
      when: detailsStartWith('rbac'),
      status: 503,
      code: 'no_picker',
      message: 'The gateway cannot take requests right now: no picker answered.',
    },
    {
      when: 'response.code == 404',
      status: 404,
      code: 'unknown_url',
      message: `Unknown path or method. This gateway serves ${served}.`,
    },
    {
      when: 'response.code == 413',
      status: 413,
      code: 'body_too_large',
      message: `The request body is over the limit of ${gateway.max_body_size.bytes} bytes.`,
    },
    {
      when: detailsStartWith('overload'),
      status: 503,
      code: 'gateway_overloaded',
      message: 'The gateway is short of memory and is refusing new requests.',
    },
    {
      when: 'response.code == 408',
      status: 408,
      code: 'request_timeout',
      message: 'The request did not arrive in time.',
    },
    {
      when: 'response.code == 504',
      status: 504,
      code: 'engine_timeout',
      message: 'The engine did not answer in time.',
    },
    {
      when: 'response.code == 503',
      status: 503,
      code: 'engine_unreachable',
      message: 'No engine for this model could be reached.',
    },
  ];
}

export function localReplies(config: Config): JsonObject {
  return {
    mappers: [
      { filter: holds(detailsStartWith(pickerReplyDetails)) },
      ...knownReplies(config).map(({ when, status, code, message }) => ({
        filter: holds(when),
        status_code: status,
        headers_to_add: status === 503 ? [{ header: { key: 'retry-after', value: '1' } }] : undefined,
        body_format_override: errorBody({ message, type: errorTypeOf(status), param: null, code }),
      })),
      otherReplies('response.code < 500', 400, 'The request is not valid HTTP'),
      otherReplies('true', 500, 'The gateway could not complete the request'),
    ],
  };
}

function otherReplies(when: string, likeStatus: number, summary: string): JsonObject {
  return {
    filter: holds(when),
    body_format_override: errorBody({
      message: `${summary} (%RESPONSE_CODE_DETAILS%).`,
      type: errorTypeOf(likeStatus),
      param: null,
      code: likeStatus < 500 ? 'bad_request' : 'gateway_error',
    }),
  };
}

function holds(expression: string): JsonObject {
  return { extension_filter: extension('cel', 'access_loggers.filters.cel.v3.ExpressionFilter', { expression }) };
}

function errorBody(error: OpenAiError): JsonObject {
  return { json_format: { error: { ...error } } };
}
