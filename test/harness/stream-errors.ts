import { namedEvent } from './named-streams.js';

const long = 'The prompt does not fit. '.repeat(8);
const bare = (data: object): string => `data: ${JSON.stringify(data)}\n\n`;
const failed = (response: object): string => namedEvent('response.failed', { response });

const paths = { chat: '/v1/chat/completions', messages: '/v1/messages', responses: '/v1/responses' };

/** Error events, and how each ends its request. Envoy's meter and the picker's must agree on them. */
export const streamErrors = (
  [
    ['a status', 'chat', bare({ error: { message: long, code: 400 } }), 'rejected'],
    ['a status and no wrapper', 'chat', bare({ object: 'error', message: long, code: 503 }), 'engine_busy'],
    ['a type', 'chat', bare({ error: { message: long, type: 'overloaded_error', code: null } }), 'engine_busy'],
    ['a named code', 'chat', bare({ error: { message: long, code: 'context_length_exceeded' } }), 'rejected'],
    ['a 500, whatever its type', 'chat', bare({ error: { type: 'invalid_request_error', code: 500 } }), 'engine_error'],
    ["the status for the gateway's key", 'chat', bare({ error: { message: long, code: 401 } }), 'engine_error'],
    [
      "the code for the gateway's key",
      'chat',
      bare({ error: { message: long, type: 'invalid_request_error', code: 'invalid_api_key' } }),
      'engine_error',
    ],
    ['only text', 'chat', bare({ error: 'rate_limit_error' }), 'engine_error'],
    ['a late type', 'messages', namedEvent('error', { error: { message: long, type: 'not_found_error' } }), 'rejected'],
    ['a late status', 'messages', namedEvent('error', { error: { message: long, code: 429 } }), 'engine_busy'],
    [
      'a type and a message too long to keep',
      'messages',
      namedEvent('error', { error: { type: 'request_too_large', message: long.repeat(100) } }),
      'rejected',
    ],
    ['no name', 'messages', bare({ error: { message: long, code: 400 } }), 'rejected'],
    ['its name in its data', 'messages', bare({ type: 'error', error: { message: long, code: 400 } }), 'rejected'],
    ['only its name to mark it', 'messages', `event: error\n${bare({ code: 400, message: long })}`, 'rejected'],
    ['no wrapper', 'responses', namedEvent('error', { message: long, code: 'rate_limit_exceeded' }), 'engine_busy'],
    ['a code that is no status', 'chat', bare({ error: { code: 1301, type: 'invalid_request_error' } }), 'rejected'],
    [
      'a status after too long a message',
      'chat',
      bare({ error: { message: long.repeat(100), code: 400 } }),
      'rejected',
    ],
    [
      'a status after too long a message',
      'messages',
      namedEvent('error', { error: { message: long.repeat(100), code: 400 } }),
      'rejected',
    ],
    [
      'no name, and a status after too long a message',
      'messages',
      bare({ error: { message: long.repeat(100), code: 400 } }),
      'rejected',
    ],
    [
      'a code after too long a message',
      'responses',
      failed({ text: { code: 503 }, error: { message: long.repeat(100), code: 'invalid_prompt' } }),
      'rejected',
    ],
    ['data that is not JSON', 'messages', 'event: error\ndata: oops\n\n', 'engine_error'],
    ["a client's text", 'chat', bare({ error: { message: `"code":503 ${long.repeat(100)}` } }), 'engine_error'],
    [
      "a client's own fields before it",
      'responses',
      failed({ text: { code: 503, type: 'overloaded_error' }, error: { code: 'server_error' } }),
      'engine_error',
    ],
    ["only a client's own fields", 'responses', failed({ text: { code: 503 }, error: null }), 'engine_error'],
  ] as const
).map(([name, api, text, ending]) => ({ name, api, path: paths[api], text, ending }));
