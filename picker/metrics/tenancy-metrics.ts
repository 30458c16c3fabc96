import { Counter, type Registry } from 'prom-client';
import { readOnScrape } from '../../common/metrics.js';
import type { Tenants } from '../tenants.js';

/** Only those of the parts that this picker has. */
export function registerTenancyMetrics(registry: Registry, { link, spool, shared, parts: { tenancy } }: Tenants): void {
  const gauge = readOnScrape(registry);
  if (shared) gauge('llmgw_redis_up', '0 while any limits are enforced without Redis.', () => Number(shared.isUp));
  if (!link || !spool) return;
  gauge('llmgw_control_connected', '1 while this picker is in step with control.', () => Number(link.isSynced));
  gauge('llmgw_tenancy_version', 'The version of the keys and limits in force.', () => Number(tenancy?.version ?? 0));
  gauge('llmgw_usage_spool_bytes', 'Usage that control has yet to store.', () => spool.bytes);
  gauge('llmgw_usage_spool_limit_bytes', '`picker.spool_size`, beyond which usage is lost.', () => spool.maxBytes);
  new Counter({
    name: 'llmgw_usage_dropped_total',
    help: 'Usage records lost because the spool was full, or a file of it was removed.',
    registers: [registry],
    collect() {
      this.reset();
      this.inc(spool.droppedRecords);
    },
  });
}
