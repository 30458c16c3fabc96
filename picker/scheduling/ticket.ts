import type { PrefixKey } from './prefix/blocks.js';

/** All that a decision needs to know of a request. It is small, plain data, and holds none of the request's text. */
export interface Ticket {
  readonly kind: 'ticket';
  readonly requestId: string;
  /** The requested model, then the fallbacks that the caller may use. */
  readonly models: readonly string[];
  /** Of the requested model. */
  readonly adapter?: string;
  /** Absent means the default band. */
  readonly band?: string;
  readonly tenant: string;
  /** Overrides each model's own. */
  readonly routingProfile?: string;
  readonly pinnedReplica?: string;
  /** The only addresses that it may go to. */
  readonly subset?: readonly string[];
  readonly bodyBytes: number;
  readonly streamed: boolean;
  /** An estimate, unless it has `tokenKeys`. */
  readonly promptTokens: number;
  /** How many the engine runs for it: its prompts times its choices. */
  readonly sequences: number;
  /** The client's cap on each. */
  readonly maxOutputTokens?: number;
  /** Whether an engine may run past that. */
  readonly isCapLoose?: boolean;
  readonly prefix: PrefixKey;
  /** If an engine of the requested model has given its tokens. */
  readonly tokenKeys?: readonly number[];
  /** Whether it is of a kind that one replica can prefill and another decode. */
  readonly isDivisible?: boolean;
  /** A hash of the tenant and its session's id. */
  readonly session?: number;
  /** In other coordinators' queues. It gives the request its place, and counts against the band's limit. */
  readonly waitedMs?: number;
}

export type Prompt = Pick<Ticket, 'prefix' | 'promptTokens'>;
