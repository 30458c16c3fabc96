import type { Logger } from '../../common/logging.js';
import type { Requester } from '../coordination/requester.js';
import type { RequestMetrics } from '../metrics/request-metrics.js';
import type { Accounting } from './accounting.js';
import type { Outcome } from './outcome.js';

interface Parts {
  readonly requester: Requester;
  readonly accounting: Accounting;
  readonly metrics: RequestMetrics;
  readonly log: Logger;
}

/** All that follows from a request's end: its bill, its replica's health, its tenant's share, the metrics, and a line in the log. */
export class Settlement {
  constructor(private readonly parts: Parts) {}

  settle(reported: Outcome): void {
    const { requester, accounting, metrics } = this.parts;
    const outcome = accounting.complete(reported);
    accounting.settle(outcome);
    requester.report(outcome);
    metrics.record(outcome);
    this.#write(outcome);
  }

  #write({ usage, ...outcome }: Outcome): void {
    const isFault = outcome.ending.startsWith('engine_') || outcome.status >= 500;
    this.parts.log[isFault ? 'warn' : 'info'](
      {
        request_id: outcome.requestId,
        key: outcome.key,
        key_id: outcome.keyId,
        model: outcome.model,
        band: outcome.band,
        replica: outcome.replica?.id,
        attempts: outcome.attempts,
        status: outcome.status,
        ending: outcome.ending,
        details: outcome.details,
        duration_ms: Math.round(outcome.durationMs),
        queue_ms: outcome.queueMs,
        ttft_ms: outcome.ttftMs && Math.round(outcome.ttftMs),
        prompt_tokens: usage?.promptTokens,
        completion_tokens: usage?.completionTokens,
        cached_tokens: usage?.cachedTokens,
        estimated: usage?.estimated,
      },
      'request',
    );
  }
}
