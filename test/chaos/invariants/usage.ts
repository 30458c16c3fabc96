import { groupBy } from '../../../common/group-by.js';
import { query } from '../../harness/postgres.js';
import { type Call, promptTokens } from '../client.js';
import type { Load } from '../load.js';
import type { Rig } from '../rig/rig.js';
import { unless } from '../wait.js';

/**
 * A request was dispatched if an engine received it, and must then have exactly one row. A row that no engine can vouch for must
 * belong to a request that failed, since a picker records a dispatch just before Envoy makes it.
 */
export async function wrongUsage(rig: Rig, load: Load, mayKeepEstimate: (call: Call) => boolean): Promise<string[]> {
  const keyIds = [...new Set(load.calls.map(({ order }) => `'${order.key.id}'`))].join();
  const rows = await query(rig.databaseUrl, `select * from usage where key_id in (${keyIds})`);
  const unclaimed = groupBy(rows, (row) => row.request_id);
  const received = groupBy(rig.journal.read('received'), ({ tag }) => tag);
  const { failures } = load;

  const complaints = load.calls.flatMap((call) => {
    const [seen] = received.get(call.tag) ?? [];
    const requestId = seen?.requestId ?? call.requestId;
    const own = unclaimed.get(requestId) ?? [];
    unclaimed.delete(requestId);
    if (!seen) {
      if (call.status === 200) return [`no engine received ${call}`];
      return unless(own.length <= (failures.includes(call) ? 1 : 0), `a row without a dispatch for ${call}`);
    }
    if (own.length !== 1) return [`${own.length} rows for ${call}`];
    const [row] = own;
    if (!row.is_final) return unless(mayKeepEstimate(call), `only an estimate for ${call}`);
    const billed = `${row.ending} ${row.prompt_tokens}+${row.completion_tokens}`;
    return unless(
      call.ending !== 'served' || billed === `completed ${promptTokens}+${call.order.tokens}`,
      `${billed} for ${call}`,
    );
  });

  // Such a request may have had a picker's decision, and nobody but that picker knows its id.
  const nameless = load.calls.filter(({ tag, requestId }) => !requestId && !received.has(tag)).length;
  return [
    ...complaints,
    ...unless(
      unclaimed.size <= nameless,
      `${unclaimed.size} rows belong to no request, and ${nameless} requests have no id`,
    ),
  ];
}

/** A batch that was counted twice would leave one row for each request all the same, but not these sums. */
export async function wrongSums({ databaseUrl }: Rig): Promise<string[]> {
  const tokens = 'sum(prompt_tokens), sum(completion_tokens), sum(cost_micros)';
  const [{ rows, hourly, cost, spend }] = await query(
    databaseUrl,
    `select (select concat_ws(' ', count(*), ${tokens}) from usage) as rows,
            (select concat_ws(' ', sum(requests), ${tokens}) from usage_hourly) as hourly,
            (select sum(cost_micros) from usage) as cost,
            (select sum(micros) from spend where length(period) = length('2000-01') and scope_id in (select key_id from usage)) as spend`,
  );
  return [
    ...unless(rows === hourly, `the rows add up to ${rows}, and the hourly sums to ${hourly}`),
    ...unless(cost === spend, `the rows cost ${cost}, and the keys have spent ${spend}`),
  ];
}
