import type { Registry } from 'prom-client';
import { shardStates } from '../../common/fleet/shard-state.js';
import { choices, type Sample, sampleOnScrape } from '../../common/metrics.js';
import { endOf } from '../../common/pki/pem-file.js';
import { hostsOf } from '../placement/host.js';
import { holds } from '../reconcile/hold.js';
import { fabricsOf, nodeStates, stateOf } from './node.js';
import { replicasOf } from './replica.js';
import type { Fleet } from './services.js';
import { registerWeightsMetrics } from './weights-metrics.js';

export function registerFleetMetrics(
  registry: Registry,
  { inventory, deployments, scaling, reconciler, certificates }: Fleet,
): void {
  registerWeightsMetrics(registry, inventory);
  const gauge = sampleOnScrape(registry);
  gauge('llmgw_agent_connected', ['node'], "1 while a node's agent reports.", () =>
    inventory.nodes.map(({ id, presence }) => [[id], Number(presence === 'connected')]),
  );
  gauge('llmgw_nodes', ['state'], `Nodes that are ${choices(nodeStates)}.`, () => [
    ...nodeStates.map((state): Sample => [[state], 0]),
    ...inventory.nodes.map((node): Sample => [[stateOf(node)], 1]),
  ]);
  gauge(
    'llmgw_gpu_free',
    ['node', 'gpu_class', 'fabric'],
    'GPUs that a replica could have now. Several fabrics are joined by commas, and no fabric is `none`.',
    () =>
      hostsOf(inventory.nodes).flatMap(({ node, facts, freeGpus }) =>
        facts.gpus.map((gpu): Sample => [
          [node.id, gpu.gpuClass, fabricsOf(node).join(',') || 'none'],
          Number(stateOf(node) === 'ready' && freeGpus.includes(gpu)),
        ]),
      ),
  );
  gauge('llmgw_quarantined_devices', ['node'], 'GPUs and ports that are kept out of use.', () =>
    inventory.nodes.map(({ id, quarantined }) => [[id], quarantined.size]),
  );
  gauge('llmgw_replicas_wanted', ['model'], 'Replicas that a model should have.', () =>
    scaling.goals.map(({ model, replicas }) => [[model], replicas]),
  );
  gauge(
    'llmgw_replicas_placed',
    ['model', 'state'],
    `A model's placed replicas that are ${choices(shardStates)}.`,
    () => [
      ...deployments.goals.flatMap(({ model }) => shardStates.map((state): Sample => [[model, state], 0])),
      ...replicasOf(inventory.nodes).map(({ spec, state }): Sample => [[spec.model, state], 1]),
    ],
  );
  gauge('llmgw_rollout_rolled_back', ['model'], "1 while control has given up a model's latest profiles.", () =>
    deployments.goals.map(({ model }) => [
      [model],
      Number(deployments.recordOf(model)?.revisions[0]?.restores?.is_automatic ?? false),
    ]),
  );
  gauge(
    'llmgw_fleet_frozen',
    ['reason'],
    `1 while control places and stops nothing, because of ${choices(holds)}.`,
    () => holds.map((hold) => [[hold], Number(hold === reconciler.hold)]),
  );
  gauge(
    'llmgw_certificate_expiry_timestamp_seconds',
    ['node'],
    "When a connected node's certificate ends. Control's own has an empty `node`.",
    () => [
      ...(certificates.own ? [[[''], endOf(certificates.own)] as const] : []),
      ...[...certificates.held.values()].map(({ node, certificate }): Sample => [[node], endOf(certificate)]),
    ],
  );
}
