import type { Part } from '../rig/part.js';
import type { Rig } from '../rig/rig.js';
import { waitUntil } from '../wait.js';
import type { Fault, Scene } from './fault.js';

/** It lasts for enough refusals that pickers which each allowed the whole limit would be found out. */
async function withoutRedis({ load }: Scene, pickers: readonly Part[]): Promise<void> {
  await waitUntil('pickers count without Redis', async () =>
    (await Promise.all(pickers.map((picker) => picker.metric('llmgw_redis_up')))).every((isUp) => isUp === 0),
  );
  const from = load.calls.length;
  await waitUntil('their shares are used up', () =>
    (['rpm', 'budget'] as const).every(
      (kind) => load.of(kind).filter((call) => load.calls.indexOf(call) >= from && load.isLimited(call)).length >= 6,
    ),
  );
}

/** It lasts until the leader's lease has run out, which is the worst that an outage does to control. */
function withoutPostgres(strike: (rig: Rig) => unknown): Fault {
  return async ({ rig }) => {
    const leader = await rig.leader();
    await strike(rig);
    await waitUntil(`${leader.name} has noticed`, async () => (await leader.metric('llmgw_control_leader')) === 0);
    return {};
  };
}

export const storeFaults: Record<string, Fault> = {
  async 'redis-killed'(scene) {
    await scene.rig.killStore('redis');
    await withoutRedis(scene, scene.rig.pickers);
    return { limitGrants: 3 };
  },

  async 'redis-frozen'(scene) {
    await scene.rig.freezeStore('redis');
    await withoutRedis(scene, scene.rig.pickers);
    return { limitGrants: 2 };
  },

  // From one picker, which takes its share while the others take the whole.
  async 'redis-partitioned'(scene) {
    const { pickers, network } = scene.rig;
    const victim = scene.dice.pick(pickers);
    network.cut(victim.name, 'redis');
    await withoutRedis(scene, [victim]);
    return { limitGrants: 1 + 1 / pickers.length };
  },

  'postgres-killed': withoutPostgres((rig) => rig.killStore('postgres')),
  'postgres-frozen': withoutPostgres((rig) => rig.freezeStore('postgres')),
  'postgres-partitioned': withoutPostgres((rig) => rig.network.cut('postgres')),
};
