import { choices, readOnScrape, type Sample, sampleOnScrape } from '../common/metrics.js';
import { registerCapacityMetrics } from './capacity/metrics.js';
import type { Catalog } from './catalog/catalog.js';
import { comparedSettings, type Standbys } from './election/standbys.js';
import { registerFleetMetrics } from './fleet/metrics.js';
import type { Fleet } from './fleet/services.js';
import type { Publisher } from './link/publisher.js';
import type { Roster } from './link/roster.js';
import type { ControlMetrics } from './metrics.js';

interface Parts {
  readonly catalog: Catalog;
  readonly fleet: Fleet;
  readonly publisher: Publisher;
  readonly roster: Roster;
  readonly standbys: Standbys;
}

/** What a standby cannot know. */
export function registerLeaderMetrics(metrics: ControlMetrics, parts: Parts): void {
  const { catalog, fleet, publisher, roster, standbys } = parts;
  const gauge = readOnScrape(metrics.registry);
  gauge('llmgw_control_pickers', 'Pickers that are connected.', () => roster.sessions.length);
  gauge('llmgw_control_pickers_missing', 'Pickers that went without a goodbye.', () => roster.missingIds.length);
  gauge('llmgw_control_store_up', '0 while the database fails.', () => Number(publisher.isStoreUp));
  gauge(
    'llmgw_control_standbys',
    'Standbys that reach the database, and so could take over.',
    () => standbys.present.length,
  );
  sampleOnScrape(metrics.registry)(
    'llmgw_control_differing_standbys',
    ['setting'],
    `Standbys whose config differs from the leader's in ${choices(comparedSettings)}.`,
    () =>
      comparedSettings.map((setting): Sample => [
        [setting],
        standbys.present.filter(({ differsIn }) => differsIn.includes(setting)).length,
      ]),
  );
  metrics.placedModels = () => fleet.deployments.goals.map(({ model }) => model);
  registerFleetMetrics(metrics.registry, fleet);
  registerCapacityMetrics(metrics.registry, fleet, catalog);
}
