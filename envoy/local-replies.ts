// Envoy's own errors, in the shape that the client expects. Their causes come from Envoy's response-code details.
import { inferencePaths } from '../common/apis.js';
import type { Config } from '../common/config/schema.js';
import { modelsPath, pickerReplyDetails } from '../common/envoy-contract.js';
import { errorReply, type ErrorShape, errorTypeOf } from '../common/openai-error.js';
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
      // Envoy retries nothing once it has an engine's headers, though the client has none while the picker holds them.
      when: detailsStartWith('upstream_reset_after_response_started'),
      status: 502,
      code: 'engine_truncated',
      message: 'The engine broke off its reply.',
    },
    {
      when: `response.code == 502 && ${detailsStartWith('upstream_reset')}`,
      status: 502,
      code: 'engine_error',
      message: "The engine's answer was not valid HTTP.",
    },
    {
      when: 'response.code == 503',
      status: 503,
      code: 'engine_unreachable',
      message: 'No engine for this model could be reached.',
    },
  ];
}

/** By its end, since a provider's path has another beginning. */
const isForMessages = "(request.url_path.endsWith('/messages') || request.url_path.endsWith('/messages/count_tokens'))";

export function localReplies(config: Config): JsonObject {
  return {
    mappers: [
      { filter: holds(detailsStartWith(pickerReplyDetails)) },
      ...mappersIn('anthropic', config).map(({ when, ...rest }) => ({
        filter: holds(`${isForMessages} && ${when}`),
        ...rest,
      })),
      ...mappersIn('openai', config).map(({ when, ...rest }) => ({ filter: holds(when), ...rest })),
    ],
  };
}

function mappersIn(shape: ErrorShape, config: Config): (JsonObject & { readonly when: string })[] {
  const body = (status: number, code: string, message: string): JsonObject => {
    const { type, error } = errorReply(shape, status, { message, type: errorTypeOf(status), param: null, code });
    return { json_format: { type, error: { ...error } } };
  };
  const notHttp = body(400, 'bad_request', 'The request is not valid HTTP (%RESPONSE_CODE_DETAILS%).');
  return [
    ...knownReplies(config).map(({ when, status, code, message }) => ({
      when,
      status_code: status,
      headers_to_add: status === 503 ? [{ header: { key: 'retry-after', value: '1' } }] : undefined,
      body_format_override: body(status, code, message),
    })),
    { when: 'response.code < 500', body_format_override: notHttp },
    // An unknown transfer coding. With a 501, clients would try again.
    { when: 'response.code == 501', status_code: 400, body_format_override: notHttp },
    {
      when: 'true',
      status_code: 500,
      body_format_override: body(
        500,
        'gateway_error',
        'The gateway could not complete the request (%RESPONSE_CODE_DETAILS%).',
      ),
    },
  ];
}

function holds(expression: string): JsonObject {
  return { extension_filter: extension('cel', 'access_loggers.filters.cel.v3.ExpressionFilter', { expression }) };
}
