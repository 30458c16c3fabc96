import type { Charge } from '../admission/dispatcher.js';
import type { Bill } from './request-note.js';

/** How a request ended. It is classified once, and that decides the metrics, the breaker and the bill. */
export const endings = [
  // The engine's reply arrived whole.
  'completed',
  // The gateway answered, and no engine saw the request.
  'refused',
  // The client left.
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

export interface Usage {
  readonly promptTokens: number;
  readonly completionTokens: number;
  readonly cachedTokens: number;
  /** True if the engine never reported these. */
  readonly estimated: boolean;
}

/** The one record of a request. */
export interface Outcome {
  readonly requestId: string;
  readonly key: string | undefined;
  readonly keyId: string | undefined;
  readonly model: string | undefined;
  readonly band: string | undefined;
  /** The last that Envoy tried. */
  readonly replica: { readonly id: string; readonly pool: string; readonly address: string } | undefined;
  readonly attempts: number;
  /** As the client saw it; 499 if it left before there was one. */
  readonly status: number;
  readonly ending: Ending;
  /** Envoy's or the picker's word for the cause. */
  readonly details: string;
  readonly durationMs: number;
  readonly queueMs: number | undefined;
  readonly charge: Charge | undefined;
  readonly bill: Bill | undefined;
  /** For streams. */
  readonly ttftMs: number | undefined;
  readonly usage: Usage | undefined;
}
