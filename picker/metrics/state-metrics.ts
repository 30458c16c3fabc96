// Gauges are read from the picker's state when Prometheus asks. So they cannot drift, they cost a request nothing, and a
// replica that has left takes its series along.
import { Gauge, type Registry } from 'prom-client';
import type { Fleet } from '../endpoints/fleet.js';
import { conditions } from '../endpoints/health.js';

interface State {
  readonly fleet: Fleet;
  readonly extProc: { readonly openStreams: number };
  readonly config: { readonly isCurrent: boolean };
}

/** Label values, in the order of their names, and the value. Samples with the same labels add up. */
type Sample = readonly [labels: readonly string[], value: number];

export function registerStateMetrics(registry: Registry, { fleet, extProc, config }: State): void {
  const gauge = (name: string, labelNames: string[], help: string, read: () => Sample[]): void => {
    new Gauge({
      name,
      help,
      labelNames,
      registers: [registry],
      collect() {
        this.reset();
        for (const [labels, value] of read()) this.labels(...labels).inc(value);
      },
    });
  };

  gauge('llmgw_endpoint_info', ['replica', 'model', 'pool', 'engine', 'url'], 'What each replica is.', () =>
    fleet.replicas.map(({ endpoint: { id, model, pool, engine, url } }) => [[id, model, pool, engine, url], 1]),
  );
  gauge('llmgw_endpoint_inflight', ['replica'], "This picker's requests on a replica.", () =>
    [...fleet.replicas, ...fleet.retired].map(({ endpoint, leases }) => [[endpoint.id], leases.size]),
  );
  gauge('llmgw_endpoint_state', ['replica', 'state'], "1 for a replica's present state.", () =>
    fleet.replicas.flatMap(({ endpoint, health }) =>
      conditions.map((state): Sample => [[endpoint.id, state], Number(state === health.condition)]),
    ),
  );
  gauge('llmgw_replicas', ['model', 'state'], "A model's replicas in each state.", () =>
    fleet.replicas.flatMap(({ endpoint, health }) =>
      conditions.map((state): Sample => [[endpoint.model, state], Number(state === health.condition)]),
    ),
  );
  gauge('llmgw_endpoint_metrics_stale', ['replica'], "1 while a replica's load is unknown.", () =>
    fleet.replicas.map(({ endpoint, metricsAreStale }) => [[endpoint.id], Number(metricsAreStale)]),
  );
  gauge('llmgw_endpoint_score', ['replica'], "A replica's score under its model's routing profile.", () =>
    scoresByModel(fleet).flatMap(({ ids, totals }) => ids.map((id, i): Sample => [[id], totals[i] ?? 0])),
  );
  gauge('llmgw_scorer_value', ['scorer', 'replica'], "Each scorer's part of that score, before its weight.", () =>
    scoresByModel(fleet).flatMap(({ ids, byScorer }) =>
      [...byScorer].flatMap(([scorer, values]) => ids.map((id, i): Sample => [[scorer, id], values[i] ?? 0])),
    ),
  );
  gauge('llmgw_open_requests', [], 'Requests that Envoy has open with this picker.', () => [[[], extProc.openStreams]]);
  gauge('llmgw_config_rejected', [], '1 while the config file is invalid and an earlier one is in force.', () => [
    [[], Number(!config.isCurrent)],
  ]);
}

function scoresByModel(fleet: Fleet): { ids: string[]; totals: number[]; byScorer: Map<string, number[]> }[] {
  return [...fleet.snapshot.models].flatMap(([name, model]) => {
    // An alias has no replicas under its own name.
    const candidates = fleet.replicasOf(name).map((replica) => replica.asCandidate());
    return candidates.length === 0
      ? []
      : { ids: candidates.map(({ id }) => id), ...model.routingProfile.score(candidates) };
  });
}
