import { periodEndMs, periodName, toUnits } from '../../common/money.js';
import { bandOf } from '../admission/policy.js';
import type { Snapshot } from '../endpoints/snapshot.js';
import { usableNames } from '../openai/models.js';
import type { Ledger } from '../usage/ledger.js';
import type { Caller } from './caller.js';
import { metersOf } from './claim.js';
import { type Counters, gauged } from './counters/counters.js';

/** The body of `GET /me`. While Redis is down, a limit's use is this picker's own count, or null under `on_outage: deny`. */
export async function describeCaller(
  snapshot: Snapshot,
  caller: Caller,
  { counters, ledger }: { readonly counters: Counters; readonly ledger: Ledger },
): Promise<object> {
  const nowMs = Date.now();
  const meters = metersOf(caller, ledger, nowMs);
  const claim = { requestId: '', orgId: caller.levels.at(-1)?.id ?? '', meters, tokens: 0, costsMicros: [] };
  const verdict = meters.length > 0 ? await counters.reserve(claim) : undefined;
  const readings = new Map(verdict && gauged(verdict).map(({ meter, reading }) => [meter.scopeId, reading]));
  const rate = (limit: number | undefined, used: number | undefined): object | null =>
    limit === undefined ? null : { limit, used: used ?? null };

  const levels = caller.levels.map(({ id, kind, name, rpm, tpm, concurrency, budget }) => {
    const reading = readings.get(id);
    const spent = {
      day: ledger.spentMicros(id, periodName('day', nowMs)),
      month: ledger.spentMicros(id, periodName('month', nowMs)),
    };
    const leftMicros = budget ? budget.limitMicros - (reading?.usedMicros ?? spent[budget.period]) : 0n;
    return {
      kind,
      name,
      rpm: rate(rpm, reading?.requests),
      tpm: rate(tpm, reading?.tokens),
      concurrency: rate(concurrency, reading?.running),
      budget: budget
        ? {
            limit: toUnits(budget.limitMicros),
            period: budget.period,
            remaining: Math.max(0, toUnits(leftMicros)),
            resets_at: new Date(periodEndMs(budget.period, nowMs)).toISOString(),
          }
        : null,
      spend: { day: toUnits(spent.day), month: toUnits(spent.month) },
    };
  });
  return {
    id: caller.keyId,
    name: caller.keyName,
    band: bandOf(snapshot.admission, caller.band).name,
    models: usableNames(snapshot, caller),
    levels,
  };
}
