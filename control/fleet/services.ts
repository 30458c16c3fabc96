// Wires the parts that run the fleet.
import type { Config } from '../../common/config/schema.js';
import type { Logger } from '../../common/logging.js';
import type { Term } from '../../common/term.js';
import { Benches } from '../capacity/benches.js';
import { CapacityProfiles } from '../capacity/capacity-profiles.js';
import { Scaling } from '../capacity/scaling.js';
import type { Catalog } from '../catalog/catalog.js';
import { Deployments } from '../catalog/deployments.js';
import { CacheFeed } from '../link/cache-feed.js';
import { EndpointFeed } from '../link/endpoint-feed.js';
import type { ControlMetrics } from '../metrics.js';
import { Reconciler } from '../reconcile/reconciler.js';
import { Setbacks } from '../reconcile/setbacks.js';
import type { Store } from '../store/store.js';
import { AgentService } from './agent-service.js';
import { Certificates } from './certificates.js';
import { Executor } from './executor.js';
import { Inventory } from './inventory.js';
import { NodeWatch } from './node-watch.js';

export interface Fleet {
  readonly config: Config;
  readonly catalog: Catalog;
  readonly inventory: Inventory;
  readonly deployments: Deployments;
  readonly profiles: CapacityProfiles;
  readonly scaling: Scaling;
  readonly benches: Benches;
  readonly watch: NodeWatch;
  readonly executor: Executor;
  readonly reconciler: Reconciler;
  readonly certificates: Certificates;
  readonly feed: EndpointFeed;
  readonly caches: CacheFeed;
}

interface Parts {
  /** As at the start, with the addresses in use. */
  readonly config: Config;
  readonly catalog: Catalog;
  readonly store: Store;
  readonly metrics: ControlMetrics;
  readonly expectedNodes: number;
  readonly term: Term;
  /** Also false once the lease may have run out. No agent gets a command while it is false. */
  readonly isStoreUp: () => boolean;
  readonly log: Logger;
}

export async function startFleet(parts: Parts): Promise<Fleet> {
  const { config, catalog, store, log } = parts;
  const onNews = (): void => reconciler.wake();
  const [inventory, setbacks] = [new Inventory(store), new Setbacks()];
  const deployments = new Deployments({ store, catalog, log, onRevision: (model) => setbacks.byModel.delete(model) });
  await inventory.load();
  await deployments.load();
  const profiles = new CapacityProfiles({ store, catalog, deployments, inventory });
  await profiles.load();

  const feed = new EndpointFeed(await store.tables.pickers.connectedIds(), onNews);
  const scaling = new Scaling({ catalog, deployments, inventory, profiles, feed, log });
  const watch = new NodeWatch({ ...parts, inventory });
  const executor = new Executor({ ...parts, inventory, deployments, setbacks });
  const reconciler: Reconciler = new Reconciler({
    ...parts,
    inventory,
    deployments,
    profiles,
    scaling,
    feed,
    setbacks,
    watch,
    executor,
  });
  await reconciler.runRound();

  const lifetimeMs = (): number => catalog.config.fleet.certificate_lifetime.ms;
  const certificates = await Certificates.open({ tls: config.tls, lifetimeMs, store, log });
  const caches = new CacheFeed();
  await new AgentService({ inventory, catalog, certificates, caches, onNews, log }).listen(config, parts.term);
  const benches = new Benches({ profiles, scaling, reconciler, feed, log });
  return {
    config,
    catalog,
    inventory,
    deployments,
    profiles,
    scaling,
    benches,
    watch,
    executor,
    reconciler,
    certificates,
    feed,
    caches,
  };
}
