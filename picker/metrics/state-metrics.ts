// Gauges are read from the picker's state when Prometheus asks. So they cannot drift, they cost a request nothing, and a
// replica that has left takes its series along.
import type { Registry } from 'prom-client';
import { choices, readOnScrape, type Sample, sampleOnScrape } from '../../common/metrics.js';
import type { Dispatcher } from '../admission/dispatcher.js';
import { saturationOf } from '../admission/headroom.js';
import { comparedSettings, type Comparison } from '../coordination/comparison.js';
import type { Team } from '../coordination/team.js';
import type { Fleet } from '../endpoints/fleet.js';
import { conditions } from '../endpoints/health.js';
import { candidateOf } from '../scheduling/candidate.js';

interface State {
  readonly dispatcher: Dispatcher;
  readonly fleet: Fleet;
  readonly team: Team;
  readonly comparison: Comparison;
  readonly extProc: { readonly openStreams: number };
  readonly config: { readonly isCurrent: boolean };
}

export function registerStateMetrics(
  registry: Registry,
  { fleet, team, comparison, dispatcher, extProc, config }: State,
): void {
  const [gauge, single] = [sampleOnScrape(registry), readOnScrape(registry)];
  single('llmgw_peers', 'The pickers that this one can work with, itself included.', () => team.peerCount + 1);
  gauge(
    'llmgw_differing_peers',
    ['setting'],
    `The peers that differ from this picker in ${choices(comparedSettings)}.`,
    () => comparedSettings.map((setting) => [[setting], comparison.peersDifferingIn(setting)]),
  );
  gauge('llmgw_coordinator', ['model'], '1 on the picker that decides for a model.', () =>
    fleet.modelNames.map((model) => [[model], Number(team.coordinates(model))]),
  );
  gauge(
    'llmgw_endpoint_info',
    ['replica', 'model', 'pool', 'engine', 'url'],
    'Always 1. The labels say what each replica is.',
    () => fleet.replicas.map(({ endpoint: { id, model, pool, engine, url } }) => [[id, model, pool, engine, url], 1]),
  );
  gauge(
    'llmgw_endpoint_inflight',
    ['replica'],
    "All pickers' requests on a replica, given by its model's coordinator.",
    () => [...fleet.replicas, ...fleet.retired].map(({ endpoint, load }) => [[endpoint.id], load.inflight]),
  );
  gauge('llmgw_endpoint_state', ['replica', 'state'], `1 for a replica's present state: ${choices(conditions)}.`, () =>
    fleet.replicas.flatMap(({ endpoint, health }) =>
      conditions.map((state): Sample => [[endpoint.id, state], Number(state === health.condition)]),
    ),
  );
  gauge(
    'llmgw_replicas',
    ['model', 'state'],
    "A model's replicas in each state of `llmgw_endpoint_state`. Its coordinator knows best.",
    () =>
      fleet.replicas.flatMap(({ endpoint, health }) =>
        conditions.map((state): Sample => [[endpoint.model, state], Number(state === health.condition)]),
      ),
  );
  gauge(
    'llmgw_endpoint_metrics_stale',
    ['replica'],
    "1 while a replica's metrics cannot be read, so that only the gateway's own counts show its load.",
    () => fleet.engines.map(({ endpoint, load }) => [[endpoint.id], Number(!load.isScraped)]),
  );
  gauge('llmgw_endpoint_score', ['replica'], "A replica's score under its model's routing profile.", () =>
    scoresByModel(fleet).flatMap(({ ids, totals }) => ids.map((id, i): Sample => [[id], totals[i] ?? 0])),
  );
  gauge('llmgw_scorer_value', ['scorer', 'replica'], "Each scorer's part of that score, before its weight.", () =>
    scoresByModel(fleet).flatMap(({ ids, byScorer }) =>
      [...byScorer].flatMap(([scorer, values]) => ids.map((id, i): Sample => [[scorer, id], values[i] ?? 0])),
    ),
  );
  gauge('llmgw_endpoint_prefill_tokens', ['replica'], 'Uncached tokens that a replica has yet to prefill.', () =>
    fleet.replicas.map(({ endpoint, load }) => [[endpoint.id], load.prefillTokens]),
  );
  gauge(
    'llmgw_pool_saturation',
    ['model', 'pool'],
    "How full a pool's replicas are on average, from 0 to 1, which is the healthy limit.",
    () =>
      fleet.replicas.map((replica) => {
        const { model, pool } = replica.endpoint;
        const size = fleet.replicasOf(model).filter(({ endpoint }) => endpoint.pool === pool).length;
        return [[model, pool], Math.min(1, saturationOf(replica, fleet.snapshot.admission)) / size];
      }),
  );
  gauge(
    'llmgw_admission_queue_depth',
    ['band', 'model'],
    "All pickers' waiting requests, given by the model's coordinator.",
    () => {
      const { bands } = fleet.snapshot.admission;
      return [
        ...[...bands.keys()].flatMap((band) => fleet.modelNames.map((model): Sample => [[band, model], 0])),
        ...[...dispatcher.usage.lanes].map(({ band, model, queue }): Sample => [[band.name, model], queue.size]),
      ];
    },
  );
  single('llmgw_admission_queue_bytes', 'The bodies of the waiting requests.', () => dispatcher.usage.queuedBytes);
  single('llmgw_prefix_index_bytes', "The prefix index's memory.", () => dispatcher.usage.indexBytes);
  gauge(
    'llmgw_kv_index_keys',
    ['replica'],
    "The size of a replica's precise index. Without one it has no series.",
    () =>
      fleet.replicas.flatMap(({ endpoint: { id } }): Sample[] => {
        const keys = fleet.caches.of(id);
        return keys ? [[[id], keys.size]] : [];
      }),
  );
  single('llmgw_open_requests', 'Requests that Envoy has open with this picker.', () => extProc.openStreams);
  single('llmgw_config_rejected', '1 while the config file is invalid and an earlier one is in force.', () =>
    Number(!config.isCurrent),
  );
}

function scoresByModel(fleet: Fleet): { ids: string[]; totals: number[]; byScorer: Map<string, number[]> }[] {
  return [...fleet.snapshot.models].flatMap(([name, model]) => {
    // An alias has no replicas under its own name.
    const candidates = fleet.replicasOf(name).map((replica) => candidateOf(replica));
    return candidates.length === 0
      ? []
      : { ids: candidates.map(({ replica }) => replica.endpoint.id), ...model.routingProfile.score(candidates) };
  });
}
