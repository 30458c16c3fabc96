import { periodName, periods } from '../../common/money.js';
import { totalsOf, type UsageRecord } from '../../common/usage-record.js';

/** Micro-units by period and then by scope. */
export class Totals {
  readonly #byPeriod = new Map<string, Map<string, bigint>>();

  get(scopeId: string, period: string): bigint {
    return this.#byPeriod.get(period)?.get(scopeId) ?? 0n;
  }

  set(scopeId: string, period: string, micros: bigint): void {
    const scopes = this.#byPeriod.get(period) ?? new Map<string, bigint>();
    this.#byPeriod.set(period, scopes);
    if (micros === 0n) scopes.delete(scopeId);
    else scopes.set(scopeId, micros);
  }

  /** Adds what the record changes. */
  count(record: UsageRecord): void {
    const change = BigInt(record.cost_micros) - BigInt(record.replaces_micros ?? 0);
    for (const { scopeId, period } of totalsOf(record)) this.set(scopeId, period, this.get(scopeId, period) + change);
  }

  forgetBefore(epochMs: number): void {
    for (const name of this.#byPeriod.keys()) {
      const isOver = periods.some((period) => {
        const current = periodName(period, epochMs);
        return name.length === current.length && name < current;
      });
      if (isOver) this.#byPeriod.delete(name);
    }
  }

  *[Symbol.iterator](): Generator<{ scopeId: string; period: string; micros: bigint }> {
    for (const [period, scopes] of this.#byPeriod)
      for (const [scopeId, micros] of scopes) yield { scopeId, period, micros };
  }
}

/**
 * What each scope has spent, as far as this picker knows: control's totals, and the records still in the spool. Both are on its
 * disk, so it knows as much after a restart, with or without control. Only a crash or a failed write can cost it other pickers' latest.
 */
export class Ledger {
  /** Changes when a backup is restored, which can lower a total. */
  history = 0n;
  stored = new Totals();
  readonly spooled = new Totals();

  spentMicros(scopeId: string, period: string): bigint {
    const micros = this.stored.get(scopeId, period) + this.spooled.get(scopeId, period);
    return micros > 0n ? micros : 0n;
  }
}
