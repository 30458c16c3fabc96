import { unless } from '../wait.js';
import { replicaCounts } from './config.js';
import type { Part } from './part.js';
import type { Rig } from './rig.js';

export async function healthyPickersOf(envoy: Part): Promise<number> {
  return Number(/: (\d+)/.exec(await envoy.get('/stats?filter=^cluster.pickers.membership_healthy$'))?.[1]);
}

/** What keeps the installation from being whole, by each part's own account. */
export async function ailments(rig: Rig): Promise<string[]> {
  const { frozen, nodes, models, replicas } = await rig.fleet();
  const ready = nodes.filter(({ state }) => state === 'ready');
  const ofControl = [
    ...unless(frozen === null, `control holds back: ${frozen}`),
    ...unless(ready.length === rig.agents.length, `${ready.length} nodes are ready`),
    ...models.flatMap(({ name, state, note }) => unless(state === 'complete', `${name} is ${state}: ${note}`)),
  ];
  if (ofControl.length > 0) return ofControl;

  const ofPicker = async (picker: Part) => {
    await picker.get('/readyz');
    const metric = await picker.metrics();
    const peers = metric('llmgw_peers');
    return [
      ...unless(metric('llmgw_redis_up') === 1, `${picker.name} is without Redis`),
      ...unless(peers === rig.pickers.length, `${picker.name} sees ${peers} pickers`),
      ...replicas.flatMap(({ id: replica }) =>
        unless(metric('llmgw_endpoint_info', { replica }) === 1, `${picker.name} does not know ${replica}`),
      ),
    ];
  };
  const ofEnvoy = async (envoy: Part) => {
    const [healthy, clusters] = [await healthyPickersOf(envoy), await envoy.get('/clusters')];
    return [
      ...unless(healthy === rig.pickers.length, `${envoy.name} has ${healthy} healthy pickers`),
      ...replicas.flatMap(({ id, url }) =>
        unless(clusters.includes(`engines::${new URL(url).host}::`), `${envoy.name} does not know ${id}`),
      ),
    ];
  };
  for (const model of Object.keys(replicaCounts)) await rig.coordinator(model);
  return (await Promise.all([...rig.pickers.map(ofPicker), ...rig.envoys.map(ofEnvoy)])).flat();
}
