import type { Logger } from '../../common/logging.js';
import type { UnansweredEnd } from '../coordination/messages.js';
import type { Team } from '../coordination/team.js';
import type { RequestMetrics } from '../metrics/request-metrics.js';
import type { Accounting } from './accounting.js';
import type { Outcome } from './outcome.js';
import { outcomeOfUnanswered } from './report.js';
import type { Bill } from './request-note.js';

interface Parts {
  readonly team: Team;
  readonly accounting: Accounting;
  readonly metrics: RequestMetrics;
  /** Does nothing unless this picker has the request open. */
  readonly finishRequest: (requestId: string) => void;
  readonly log: Logger;
}

/** All that follows from a request's end: its bill, its replica's health, its tenant's share, the metrics, and a line in the log. */
export class Settlement {
  constructor(private readonly parts: Parts) {}

  settle(reported: Outcome): void {
    const { team, metrics, finishRequest } = this.parts;
    if (reported.awaitedPicker !== undefined) finishRequest(reported.requestId);
    const outcome = this.#account(reported);
    metrics.record(outcome);
    this.#write(outcome, 'request');

    const { awaitedPicker, requestId, key, keyId, status, ending, details, durationMs } = outcome;
    if (awaitedPicker !== undefined)
      team.tellUnanswered(awaitedPicker, { requestId, key, keyId, status, ending, details, durationMs });
  }

  /** Another picker has counted and logged the request. If a decision was on its way, only this one has the bill and the turn. */
  settleUnanswered(end: UnansweredEnd): void {
    const { metrics, finishRequest } = this.parts;
    finishRequest(end.requestId);
    const outcome = this.#account(outcomeOfUnanswered(end));
    if (!outcome.bill) return;
    metrics.countTokens(outcome);
    this.#write(outcome, 'dispatch abandoned');
  }

  /** Only the bill and the tokens. The request itself is counted and logged where Envoy reports its end. */
  settlePrefill(outcome: Outcome & { readonly bill: Bill }): void {
    const { accounting, metrics } = this.parts;
    // A true record is written as the replacement of an estimate.
    accounting.dispatched(outcome.requestId, outcome, {});
    accounting.settle(outcome);
    metrics.countTokens(outcome);
    this.#write(outcome, 'prefill abandoned');
  }

  /** Returns the outcome with what this picker remembers of it. One with no bill, turn or replica changes nothing. */
  #account(reported: Outcome): Outcome {
    const { team, accounting } = this.parts;
    const outcome = accounting.recall(reported);
    const [used, admittedBy] = [accounting.settle(outcome), outcome.bill?.admittedBy];
    if (used && admittedBy !== undefined) team.tellUsed(admittedBy, outcome.requestId, used);
    team.requester.report(outcome);
    return outcome;
  }

  #write({ usage, ...outcome }: Outcome, message: string): void {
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
      message,
    );
  }
}
