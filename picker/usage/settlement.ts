import type { Logger } from '../../common/logging.js';
import type { Dispatcher } from '../admission/dispatcher.js';
import type { Fleet } from '../endpoints/fleet.js';
import type { Replica } from '../endpoints/replica.js';
import type { RequestMetrics } from '../metrics/request-metrics.js';
import type { Accounting } from './accounting.js';
import type { Ending, Outcome } from './outcome.js';

interface Parts {
  readonly fleet: Fleet;
  readonly dispatcher: Dispatcher;
  readonly accounting: Accounting;
  readonly metrics: RequestMetrics;
  readonly log: Logger;
}

/** All that follows from a request's end: its bill, its replica's health, its tenant's share, the metrics, and a line in the log. */
export class Settlement {
  constructor(private readonly parts: Parts) {}

  settle(outcome: Outcome): void {
    const { fleet, dispatcher, accounting, metrics } = this.parts;
    accounting.settle(outcome);
    const replica = outcome.replica && fleet.replica(outcome.replica.id);
    // The id may have passed to another engine since.
    if (replica && replica.address === outcome.replica.address) judge(replica, outcome.ending);
    const { charge, usage } = outcome;
    if (charge) dispatcher.settle(charge, (usage?.promptTokens ?? 0) + (usage?.completionTokens ?? 0));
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

function judge(replica: Replica, ending: Ending): void {
  const { health } = replica;
  switch (ending) {
    case 'completed':
      health.succeeded();
      replica.load.completed();
      break;
    case 'engine_busy':
      health.coolDown();
      break;
    case 'engine_error':
      // A client can provoke a 500, so a single one costs the replica nothing.
      health.failed();
      break;
    case 'engine_broke':
    case 'engine_silent':
      health.coolDown();
      health.failed();
      break;
    case 'refused':
    case 'cancelled':
    case 'rejected':
    case 'timed_out':
      break;
  }
}
