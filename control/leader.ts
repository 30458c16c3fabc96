// Wires what only the leader runs.
import type { Config } from '../common/config/schema.js';
import type { Logger } from '../common/logging.js';
import { Entrance } from './accounts/entrance.js';
import type { AdminTokens } from './accounts/tokens.js';
import type { AdminListener } from './api/listener.js';
import { leaderApi } from './api/server.js';
import type { Catalog } from './catalog/catalog.js';
import type { Election } from './election/election.js';
import { Lineage } from './election/lineage.js';
import { Standbys } from './election/standbys.js';
import { startFleet } from './fleet/services.js';
import { registerLeaderMetrics } from './leader-metrics.js';
import { Publisher } from './link/publisher.js';
import { Roster } from './link/roster.js';
import { LinkService } from './link/service.js';
import type { ControlMetrics } from './metrics.js';
import type { Store } from './store/store.js';
import { Tenancy } from './tenancy/tenancy.js';
import { keepLiftingThrottles } from './tenancy/throttles.js';
import { History } from './usage/history.js';
import { keepTidy } from './usage/retention.js';

interface Parts {
  /** As at the start, with the addresses in use. */
  readonly config: Config;
  readonly catalog: Catalog;
  readonly store: Store;
  readonly election: Election;
  readonly tokens: AdminTokens;
  readonly admin: AdminListener;
  readonly metrics: ControlMetrics;
  readonly expectedNodes: number;
  readonly log: Logger;
}

export interface Leader {
  stop(): Promise<void>;
}

export async function lead(given: Parts): Promise<Leader> {
  const { config, catalog, store, election, admin, metrics, log } = given;
  const roster = new Roster();
  const history = new History();
  const publisher = new Publisher({ store, roster, history, metrics, log });

  const { epoch } = election;
  const lineage = await Lineage.open({ epoch, store, log });
  const standbys = new Standbys({ store, catalog, controlId: election.leader, log });
  const isStoreUp = (): boolean => publisher.isStoreUp && election.isLeaseHeld;
  const fleet = await startFleet({ ...given, term: lineage, isStoreUp });
  registerLeaderMetrics(metrics, { catalog, fleet, publisher, roster, standbys });

  const tenancy = new Tenancy({ store, catalog, publish: (version) => publisher.publish(version) });
  const entrance = new Entrance({ store, tenancy, catalog });
  const parts = { ...given, tenancy, entrance, fleet, publisher, roster, history, lineage, standbys };
  const api = await leaderApi(parts);
  const link = await new LinkService(parts, publisher).listen(config.control, fleet, lineage);
  admin.serve(api);
  void keepTidy(store, () => catalog.config.store.retention.ms, log);
  void standbys.keepReviewing();
  void keepLiftingThrottles(store, tenancy);
  setInterval(() => history.sample(fleet.feed.observations, Date.now()), 1000).unref();
  log.info({ epoch, store_id: lineage.storeId }, 'control is the leader');

  return {
    async stop() {
      fleet.benches.stop();
      await Promise.all([admin.close(), publisher.stop(), fleet.reconciler.stop()]);
      link.forceShutdown();
    },
  };
}
