import type { Api } from '../../common/apis.js';
import type { RouteName } from '../../common/envoy-contract.js';
import type { ProcessingRequest } from '../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import type { RequestNote } from '../usage/request-note.js';
import type { Headers } from './headers.js';

export interface Changes {
  readonly set?: Headers;
  readonly remove?: string[];
  /** In pieces, so that a large one is copied only into the message. */
  readonly body?: readonly Uint8Array[];
}

/** Ends the request with the picker's own reply. */
export interface Answer {
  readonly kind: 'answer';
  readonly status: number;
  readonly json: object;
  /** One word for the log. */
  readonly reason: string;
  readonly headers?: Headers;
  /** Absent for a reply that is not worth a record. */
  readonly note?: RequestNote;
}

export interface Route extends Changes {
  readonly kind: 'route';
  readonly api: Api;
  /** As the client sent it. The bytes that the exchange was given may have been moved since. */
  readonly original: Uint8Array;
  /** To be tried in order. */
  readonly addresses: readonly string[];
  readonly name: RouteName;
  readonly withholdsUsage: boolean;
  readonly firstTokenNotice: string | undefined;
  readonly note: RequestNote;
}

/** What an exchange wants Envoy to do next. How that is said depends on whose Envoy it is. */
export type Step =
  | Answer
  | Route
  | { readonly kind: 'keep-waiting'; readonly limitMs: number }
  | (Changes & { readonly kind: 'send-body'; readonly note: RequestNote })
  | (Changes & { readonly kind: 'pass-reply' | 'send-error' | 'replace-error' });

/** Translates between one exchange and one way of setting Envoy up. */
export interface Dialect {
  hear(request: ProcessingRequest): Step | undefined;
  say(step: Step): void;
  end(): void;
}

/** It takes functions, so that a fault in making a step costs only this request. None is called once the request has ended. */
export interface Send {
  now(make: () => Step | undefined): void;
  after<Result>(result: Promise<Result>, make: (result: Result) => Step | undefined): void;
}
