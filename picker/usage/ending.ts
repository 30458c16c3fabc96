/** How a request ended. It is classified once, and that decides the metrics, the breaker and the bill. */
export const endings = [
  // The engine's reply arrived whole.
  'completed',
  // The gateway answered, and no engine saw the request.
  'refused',
  // The client left, or was cut off for a bad HTTP/2 frame.
  'cancelled',
  // The engine found fault with the request.
  'rejected',
  // The reply outlasted a limit after it had begun, or the total limit. That may be the client's doing.
  'timed_out',
  // The engine answered 429 or 503.
  'engine_busy',
  // The engine answered with another server error, or refused the gateway's key.
  'engine_error',
  // The connection failed, or the reply broke off without a word.
  'engine_broke',
  // No first token came in time.
  'engine_silent',
] as const;

export type Ending = (typeof endings)[number];

/** `no_handover` is a reply that did not say where the cache waits. */
export type PrefillEnding = Ending | 'no_handover';
