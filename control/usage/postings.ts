import { totalsOf, type UsageRecord } from '../../common/usage-record.js';
import { type Sum, sums, type UsageRow } from '../store/schema.js';
import type { Postings } from '../store/usage.js';

type Counted = Pick<
  UsageRow,
  'is_final' | 'is_estimated' | 'prompt_tokens' | 'completion_tokens' | 'cached_tokens' | 'cost_micros'
>;

const hourMs = 3_600_000;

/**
 * What a batch changes, given the rows already stored for its requests. A final record replaces an estimate, and nothing else
 * replaces anything. So records may come in any order and any number of times, and the sums are the same.
 */
export function postingsFor(
  records: readonly UsageRecord[],
  stored: readonly (Counted & { request_id: string })[],
): Postings {
  const current = new Map<string, Counted>(stored.map((row) => [row.request_id, row]));
  const rows = new Map<string, object>();
  const rollups = new Map<string, Postings['rollups'][number]>();
  const spend = new Map<string, Postings['spend'][number]>();
  const lastUse = new Map<string, number>();

  for (const record of records) {
    const { request_id, at_ms, key_id, project_id, team_id, org_id, model, served_model } = record;
    const old = current.get(request_id);
    const isNews = !old || (record.is_final && !old.is_final);
    const [before, after] = [sumsOf(old), sumsOf(isNews ? record : old)];
    // Even a repeat names its totals, because the picker that sent it has yet to hear them.
    for (const { scopeId: scope_id, period } of totalsOf(record)) {
      const micros = (spend.get(period + scope_id)?.micros ?? 0n) + after.cost_micros - before.cost_micros;
      spend.set(period + scope_id, { period, scope_id, micros });
    }
    if (!isNews) continue;

    current.set(request_id, record);
    rows.set(request_id, { ...record, at: new Date(at_ms) });
    lastUse.set(key_id, Math.max(at_ms, lastUse.get(key_id) ?? 0));
    const hour = new Date(at_ms - (at_ms % hourMs));
    const group = JSON.stringify([hour, key_id, model, served_model]);
    const rollup = rollups.get(group) ?? {
      hour,
      key_id,
      project_id,
      team_id,
      org_id,
      model,
      served_model,
      ...sumsOf(undefined),
    };
    for (const sum of sums) rollup[sum] += after[sum] - before[sum];
    rollups.set(group, rollup);
  }

  return {
    rows: [...rows.values()],
    rollups: [...rollups.values()],
    spend: [...spend.values()],
    keyUse: [...lastUse].map(([key_id, atMs]) => ({ key_id, last_used_at: new Date(atMs) })),
  };
}

function sumsOf(row: Counted | undefined): Record<Sum, bigint> {
  return {
    requests: row ? 1n : 0n,
    estimated_requests: row?.is_estimated ? 1n : 0n,
    prompt_tokens: BigInt(row?.prompt_tokens ?? 0),
    completion_tokens: BigInt(row?.completion_tokens ?? 0),
    cached_tokens: BigInt(row?.cached_tokens ?? 0),
    cost_micros: BigInt(row?.cost_micros ?? 0),
  };
}
