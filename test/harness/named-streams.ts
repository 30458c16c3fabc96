export function namedEvent(type: string, fields: object = {}): string {
  return `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
}

const forged = { usage: { input_tokens: 0, output_tokens: 0 } };
const texts = ['event: message_stop "usage":{} \\', 'second'];

function messages(opening: object, closing: object): string {
  return [
    namedEvent('message_start', { message: { id: 'PADDING', usage: opening } }),
    ...texts.map((text) => namedEvent('content_block_delta', { delta: { text } })),
    namedEvent('message_delta', { delta: { stop_reason: 'max_tokens' }, usage: closing }),
    namedEvent('message_stop'),
  ].join('');
}

const responses = [
  namedEvent('response.created', { response: { usage: null, error: null, metadata: forged } }),
  ...texts.map((delta) => namedEvent('response.output_text.delta', { delta })),
  namedEvent('response.completed', {
    response: {
      instructions: 'PADDING',
      usage: { input_tokens: 30, output_tokens: 2, input_tokens_details: { cached_tokens: 16 } },
      metadata: forged,
    },
  }),
].join('');

/** As SGLang ends a Messages stream whose prompt is too long. */
export const clientsErrorEvent = namedEvent('error', { error: { type: 'invalid_request_error', message: 'Too long' } });

/** A Responses stream that fails after this much output. The client's own metadata poses as its error. */
export function failedResponse(message: string, { code = 'server_error', deltas = 0 } = {}): string {
  const metadata = { error: { code: 'rate_limit_exceeded' } };
  return [
    namedEvent('response.created', { response: { usage: null, error: null } }),
    namedEvent('response.output_text.delta', { delta: 'x' }).repeat(deltas),
    namedEvent('response.failed', { response: { text: metadata, usage: null, error: { code, message }, metadata } }),
  ].join('');
}

/** Each has 30 prompt tokens, 16 of them cached, and 2 of output, told as that engine tells them. */
export const namedStreams = [
  {
    name: 'Messages from llama.cpp',
    path: '/v1/messages',
    text: messages({ cache_read_input_tokens: 16, input_tokens: 14, output_tokens: 0 }, { output_tokens: 2 }),
  },
  {
    name: 'Messages from vLLM',
    path: '/v1/messages',
    text: messages(
      { input_tokens: 30, output_tokens: 0 },
      { input_tokens: 6, output_tokens: 2, cache_creation_input_tokens: 8, cache_read_input_tokens: 16 },
    ),
  },
  { name: 'Responses', path: '/v1/responses', text: responses },
  { name: 'Responses without names', path: '/v1/responses', text: responses.replace(/^event: .*\n/gm, '') },
];
