import type { UsageRecord } from '../../common/usage-record.js';
import type { Used } from '../access/counters/counters.js';
import type { Limiter } from '../access/limiter.js';
import { costMicrosOf } from '../access/price.js';
import { usageOfUnsent } from './charged-tokens.js';
import type { Outcome } from './outcome.js';
import type { Bill, Billing } from './request-note.js';
import type { Spool } from './spool.js';

type Charged = Billing & Pick<Outcome, 'charge'>;
type Known = Pick<UsageRecord, 'replica' | 'pool' | 'queue_ms'>;

const maxRecent = 10_000;

/** Gives every dispatched request its usage record: an estimate at once, and the true one when Envoy has reported the end. */
export class Accounting {
  /** If the client leaves while a decision is on its way to Envoy, the entry comes back without the bill. */
  readonly #recent = new Map<string, { billing: Charged; queueMs: number | undefined }>();

  constructor(
    private readonly limiter: Limiter,
    /** Absent without a control service, which alone could empty it. */
    private readonly spool: Spool | undefined,
  ) {}

  dispatched(requestId: string, billing: Charged, known: Known): void {
    const { bill } = billing;
    const { promptTokens, price } = bill;
    const costMicros = costMicrosOf(price, { promptTokens });
    this.limiter.dispatched(requestId, costMicros);
    this.spool?.append({
      is_final: false,
      ...recordOf(requestId, bill),
      ...known,
      ending: 'unknown',
      prompt_tokens: promptTokens,
      completion_tokens: 0,
      cached_tokens: 0,
      is_estimated: true,
      cost_micros: String(costMicros),
    });

    if (this.#recent.size >= maxRecent) this.#recent.clear();
    this.#recent.set(requestId, { billing, queueMs: known.queue_ms });
  }

  /** An engine has answered, so Envoy has the bill. Its entry may go to another picker, and this one would remember it in vain. */
  answered(requestId: string): void {
    this.#recent.delete(requestId);
  }

  /** Adds what this picker remembers to an outcome that came without its bill. */
  recall(outcome: Outcome): Outcome {
    const recent = this.#recent.get(outcome.requestId);
    if (outcome.bill || !recent) return outcome;
    const { billing, queueMs } = recent;
    const { bill, charge } = billing;
    const usage = usageOfUnsent(outcome.ending, billing);
    return { ...outcome, model: bill.servedModel, band: bill.band, queueMs, bill, charge, usage };
  }

  /** Returns what the request has used, if it had a bill. */
  settle(outcome: Outcome): Used | undefined {
    const { requestId, replica, bill, usage } = outcome;
    this.#recent.delete(requestId);
    if (!bill) return undefined;

    const { promptTokens = 0, completionTokens = 0, cachedTokens = 0, estimated = false } = usage ?? {};
    const costMicros = costMicrosOf(bill.price, { promptTokens, completionTokens, cachedTokens });
    const record = recordOf(requestId, bill);
    const used = { tokens: promptTokens + completionTokens, costMicros };
    if (bill.isHeld) this.limiter.settle({ requestId, orgId: record.org_id }, used);
    this.spool?.append({
      is_final: true,
      ...record,
      replica: replica?.id,
      pool: replica?.pool,
      attempts: outcome.attempts,
      status: outcome.status,
      ending: outcome.ending,
      details: outcome.details,
      queue_ms: outcome.queueMs,
      ttft_ms: outcome.ttftMs && Math.round(outcome.ttftMs),
      duration_ms: Math.round(outcome.durationMs),
      prompt_tokens: promptTokens,
      completion_tokens: completionTokens,
      cached_tokens: cachedTokens,
      is_estimated: estimated,
      cost_micros: String(costMicros),
      replaces_micros: String(costMicrosOf(bill.price, { promptTokens: bill.promptTokens })),
    });
    return used;
  }
}

type Identity = Pick<
  UsageRecord,
  | 'request_id'
  | 'at_ms'
  | 'key_id'
  | 'project_id'
  | 'team_id'
  | 'org_id'
  | 'api'
  | 'model'
  | 'served_model'
  | 'band'
  | 'cache_decision'
>;

function recordOf(request_id: string, bill: Bill): Identity {
  const [key_id = '', project_id = '', team_id = '', org_id = ''] = bill.scopeIds;
  const { epochMs: at_ms, api, model, servedModel: served_model, band, cacheDecision: cache_decision } = bill;
  return { request_id, at_ms, key_id, project_id, team_id, org_id, api, model, served_model, band, cache_decision };
}
