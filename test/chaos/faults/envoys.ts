import { sum } from '../../../common/sum.js';
import type { Part } from '../rig/part.js';
import { healthyPickersOf } from '../rig/wholeness.js';
import { waitUntil } from '../wait.js';
import type { Fault, Scene } from './fault.js';
import { hadNoPicker } from './pickers.js';

/** The held streams never end by themselves, so only the pickers can let the victim's go. */
async function leasesAreReleased({ rig, load }: Scene, victim: Part): Promise<void> {
  const held = load.calls.filter(({ order, ending }) => order.model === 'held' && ending !== 'served');
  const surviving = held.filter(({ order }) => order.envoy !== victim.name).length;
  await waitUntil(`the pickers have released the leases of ${victim.name}`, async () => {
    const labels = { replica: held[0].replica };
    const leases = sum(
      await Promise.all(rig.pickers.map((picker) => picker.metric('llmgw_endpoint_inflight', labels))),
    );
    if (leases > surviving) throw new Error(`there are ${leases} leases for ${surviving} streams`);
    return true;
  });
}

/** The other Envoy's clients must notice nothing. */
export const envoyFaults: Record<string, Fault> = {
  async 'envoy-killed'(scene) {
    const victim = scene.dice.pick(scene.rig.envoys);
    await victim.stop('SIGKILL');
    await leasesAreReleased(scene, victim);
    return {
      mayFail: ({ order, ending }) => order.envoy === victim.name && ending !== 'refused',
      failuresPerClient: Infinity,
      mayKeepEstimate: ({ order }) => order.envoy === victim.name,
    };
  },

  // Its streams go on after the thaw. The pickers have dropped it by then, and with it what they had not decided.
  async 'envoy-frozen'(scene) {
    const victim = scene.dice.pick(scene.rig.envoys);
    scene.rig.freeze(victim.pid);
    await leasesAreReleased(scene, victim);
    return {
      mayFail: (call) => call.order.envoy === victim.name && hadNoPicker(call),
      mayKeepEstimate: ({ order }) => order.envoy === victim.name,
    };
  },

  // From every picker. It finishes its streams, and refuses new requests. To the pickers it is as if its host had lost power.
  async 'envoy-partitioned'(scene) {
    const victim = scene.dice.pick(scene.rig.envoys);
    scene.rig.network.cut(victim.name);
    await leasesAreReleased(scene, victim);
    await waitUntil(`${victim.name} has no picker`, async () => (await healthyPickersOf(victim)) === 0);
    return {
      mayFail: (call) => call.order.envoy === victim.name && hadNoPicker(call),
      failuresPerClient: Infinity,
      mayKeepEstimate: ({ order }) => order.envoy === victim.name,
    };
  },
};
