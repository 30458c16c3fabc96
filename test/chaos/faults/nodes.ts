import type { ReplicaRow } from '../../harness/cluster.js';
import type { Call } from '../client.js';
import type { Part } from '../rig/part.js';
import type { Rig } from '../rig/rig.js';
import { waitUntil } from '../wait.js';
import type { Damage, Fault, Scene } from './fault.js';

const busy = (replicas: readonly ReplicaRow[]) =>
  replicas.filter(({ model }) => model === 'busy').sort((a, b) => a.nodes[0].localeCompare(b.nodes[0]));

async function pidsOf(rig: Rig, replicas: readonly ReplicaRow[]): Promise<number[]> {
  return (await rig.engines()).filter(({ replica }) => replicas.some(({ id }) => id === replica)).map(({ pid }) => pid);
}

/** Replies that these replicas had begun are cut, or become an error that names no replica. Other requests must move. */
function lossOf({ journal }: Rig, replicas: readonly ReplicaRow[]): Damage {
  const isLost = (replica: string | undefined) => replicas.some(({ id }) => id === replica);
  const lastToReceive = ({ tag }: Call) => journal.read('received').findLast((entry) => entry.tag === tag)?.replica;
  return {
    mayFail: (call) =>
      call.cause === 'engine_truncated' ? isLost(lastToReceive(call)) : call.ending === 'cut' && isLost(call.replica),
    replacements: replicas.length,
  };
}

export async function killEngine({ rig, dice }: Scene, replicas: readonly ReplicaRow[]): Promise<Damage> {
  const victims = [dice.pick(busy(replicas))];
  for (const pid of await pidsOf(rig, victims)) process.kill(pid, 'SIGKILL');
  return lossOf(rig, victims);
}

/** An agent that runs a busy replica, and all its replicas. */
async function chooseNode({ rig, dice }: Scene): Promise<{ agent: Part; replicas: ReplicaRow[] }> {
  const { replicas } = await rig.fleet();
  const [node] = dice.pick(busy(replicas)).nodes;
  const [agent] = rig.agents.filter(({ name }) => name === node);
  return { agent, replicas: replicas.filter(({ nodes }) => nodes.includes(node)) };
}

function replaced(rig: Rig, old: readonly ReplicaRow[], known: readonly ReplicaRow[]): Promise<void> {
  return waitUntil(`${old.map(({ id }) => id)} are replaced`, async () => {
    const { replicas } = await rig.fleet();
    const fresh = replicas.filter(({ id, state }) => state === 'ready' && !known.some((one) => one.id === id));
    return fresh.length >= old.length;
  });
}

/** It lasts until the node's replicas have been replaced, so that its return brings a surplus. */
function losesAgent(strike: (agent: Part, rig: Rig) => unknown): Fault {
  return async (scene) => {
    const { rig } = scene;
    const [{ agent, replicas }, before] = [await chooseNode(scene), await rig.fleet()];
    await strike(agent, rig);
    await replaced(rig, replicas, before.replicas);
    return { replacements: replicas.length };
  };
}

export const nodeFaults: Record<string, Fault> = {
  async 'agent-killed'(scene) {
    const { agent, replicas } = await chooseNode(scene);
    const losses = () => scene.rig.controls.flatMap(({ log }) => log.match(/a node is lost/g) ?? []).length;
    const before = losses();
    await agent.stop('SIGKILL');
    await scene.load.serves(scene.dice.between(1, 10));
    await agent.start();
    // It adopts its engines, unless a slow machine has kept it away for `node_lost_after`.
    return { replacements: losses() > before ? replicas.length : 0 };
  },
  'agent-frozen': losesAgent((agent, rig) => rig.freeze(agent.pid)),
  'agent-partitioned': losesAgent((agent, rig) => rig.network.cut(agent.name)),

  async 'node-killed'(scene) {
    const { rig } = scene;
    const [{ agent, replicas }, before] = [await chooseNode(scene), await rig.fleet()];
    const pids = await pidsOf(rig, replicas);
    await agent.stop('SIGKILL');
    for (const pid of pids) process.kill(pid, 'SIGKILL');
    await replaced(rig, replicas, before.replicas);
    const loss = lossOf(rig, replicas);
    if (busy(replicas).length < busy(before.replicas).length) return loss;
    // Control avoids nodes where a model has failed, so earlier faults can leave all its replicas on this one.
    const hadNoEngine = ({ cause }: Call) => cause === 'engine_unreachable' || cause === 'no_endpoint';
    return { ...loss, mayFail: (call) => loss.mayFail(call) || hadNoEngine(call), failuresPerClient: Infinity };
  },

  async 'engine-killed'(scene) {
    const { replicas } = await scene.rig.fleet();
    const damage = await killEngine(scene, replicas);
    await replaced(scene.rig, [replicas[0]], replicas);
    return damage;
  },

  // It is never thawed: its agent must find it stalled, and kill it.
  async 'engine-frozen'({ rig, dice }) {
    const { replicas } = await rig.fleet();
    const victims = [dice.pick(busy(replicas))];
    for (const pid of await pidsOf(rig, victims)) rig.freeze(pid);
    await replaced(rig, victims, replicas);
    await waitUntil('the frozen engine is gone', async () => (await pidsOf(rig, victims)).length === 0);
    return lossOf(rig, victims);
  },
};
