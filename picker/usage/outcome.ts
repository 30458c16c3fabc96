import type { Charge } from '../admission/dispatcher.js';
import type { Ending } from './ending.js';
import type { Bill } from './request-note.js';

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
  readonly replica:
    { readonly id: string; readonly pool: string; readonly address: string; readonly url?: string } | undefined;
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
  /** If it ended before Envoy had its picker's answer: that picker's seed. */
  readonly awaitedPicker?: number | undefined;
}
