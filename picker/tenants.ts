// Wires the parts that know who a caller is, what it may use and what it has used.
import { systemClock } from '../common/clock.js';
import { needsTlsUrl } from '../common/config/redis-schema.js';
import { isTlsUrl } from '../common/config/redis-url.js';
import type { Config } from '../common/config/schema.js';
import { UserError } from '../common/errors.js';
import type { Follower } from '../common/follower.js';
import type { Logger } from '../common/logging.js';
import { MemoryCounters } from './access/counters/memory.js';
import { SharedCounters } from './access/counters/shared.js';
import { Limiter } from './access/limiter.js';
import type { ExchangeParts } from './extproc/parts.js';
import type { ControlLink } from './link/control-link.js';
import { openLink } from './link/open.js';
import type { PlacedFeed } from './link/placed-feed.js';
import { TenancyCopy } from './link/tenancy-copy.js';
import { Accounting } from './usage/accounting.js';
import type { Spool } from './usage/spool.js';

export interface Tenants {
  readonly parts: Pick<ExchangeParts, 'tenancy' | 'counters' | 'ledger' | 'limiter' | 'accounting'>;
  readonly link: ControlLink | undefined;
  readonly feed: PlacedFeed | undefined;
  readonly follower: Follower | undefined;
  readonly spool: Spool | undefined;
  readonly shared: SharedCounters | undefined;
  stop(): Promise<void>;
}

export async function startTenants(config: Config, dataDir: string | undefined, log: Logger): Promise<Tenants> {
  const { picker, envoy, redis } = config;
  const addresses = picker.control;
  if (addresses && dataDir === undefined)
    throw new UserError('a picker with a control service needs --data-dir, for its usage spool');
  if (addresses && redis.url === undefined && (envoy.pickers?.length ?? 1) > 1) {
    throw new UserError('several pickers would each allow the whole of every limit; set `redis.url` or --redis');
  }

  // The URL may come from a flag, which the config's own checks have not seen.
  if (redis.url !== undefined && redis.tls && !isTlsUrl(redis.url)) throw new UserError(`\`redis.tls\` ${needsTlsUrl}`);

  const tenancy = new TenancyCopy();
  const { link, spool, feed, follower } =
    addresses && dataDir !== undefined ? await openLink({ addresses, dataDir, config: picker, tenancy, log }) : {};
  const local = new MemoryCounters(systemClock);
  let shared: SharedCounters | undefined;
  if (redis.url !== undefined) {
    const { RedisScript } = await import('./access/counters/redis.js');
    const script = new RedisScript({ url: redis.url, tls: redis.tls, timeoutMs: redis.timeout.ms });
    shared = new SharedCounters({
      redis: script,
      local,
      onOutage: redis.on_outage,
      pickers: () => tenancy.pickers,
      clock: systemClock,
      log,
    });
    await shared.start();
  }

  const [counters, { ledger }] = [shared ?? local, tenancy];
  const limiter = new Limiter(counters, ledger, systemClock);
  return {
    parts: { tenancy: link && tenancy, counters, ledger, limiter, accounting: new Accounting(limiter, spool) },
    link,
    feed,
    follower,
    spool,
    shared,
    async stop() {
      limiter.dropUndispatched();
      await Promise.all([link?.stop(), shared?.close()]);
    },
  };
}
