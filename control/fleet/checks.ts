// Questions that control puts to agents for an operator.
import { create } from '@bufbuild/protobuf';
import { usesFp8 } from '../../common/engines/traits.js';
import { unknownFabric } from '../../common/fleet/names.js';
import { type Answer, AnswerSchema, type PortFacts } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import { hostsOf } from '../placement/host.js';
import { specsOf } from '../placement/specs.js';
import type { Goal } from '../reconcile/world.js';
import type { Query } from './agent-session.js';
import type { LiveNode } from './live-node.js';
import { fabricsOf } from './node.js';

interface Finding {
  readonly ok: boolean;
  readonly detail: string;
}

const limitsMs = { engine: 240_000, ping: 15_000 };

export function ask(node: LiveNode, query: Query, limitMs: number): Promise<Answer> {
  const session = node.presence === 'connected' ? node.session : undefined;
  return (
    session?.ask(query, limitMs) ?? Promise.resolve(create(AnswerSchema, { failure: `${node.id} is not connected` }))
  );
}

function findingOf({ failure, text }: Answer): Finding {
  return { ok: failure === '', detail: failure || text };
}

/** Each of the model's profiles that the node has the GPUs for, as the leader of a replica would be started. */
export async function checkEngines(
  node: LiveNode,
  { model, templates }: Goal,
): Promise<(Finding & { profile: string })[]> {
  const [host] = hostsOf([node]);
  const findings = [];
  for (const template of templates) {
    const { launch, profile } = template;
    const gpus =
      host?.facts.gpus.filter(({ gpuClass }) => gpuClass === launch.gpuClass).slice(0, launch.gpusPerNode) ?? [];
    if (!host || gpus.length < launch.gpusPerNode) continue;
    const seats = Array.from({ length: launch.nodes }, () => ({ host, gpus, rank: [] }));
    const [spec] = specsOf({ template, seats, fabric: '', rank: [] }, { model, serial: 0, apiKey: 'unused', nowMs: 0 });
    if (!spec) continue;
    const { ok, detail } = findingOf(await ask(node, { case: 'engineCheck', value: spec }, limitsMs.engine));
    const isEmulated =
      usesFp8(launch) && gpus.some(({ computeCapability }) => computeCapability > 0 && computeCapability < 8.9);
    findings.push({ profile, ok, detail: isEmulated ? `${detail}; these GPUs only emulate FP8` : detail });
  }
  return findings;
}

/** From each of the node's ports to the next node that claims the same fabric. Over all nodes that makes a ring. */
export async function checkFabrics(
  node: LiveNode,
  nodes: readonly LiveNode[],
): Promise<(Finding & { fabric: string; port: string; peer: string })[]> {
  const findings = [];
  for (const fabric of fabricsOf(node).filter((name) => name !== unknownFabric)) {
    const portsOf = ({ facts }: LiveNode): PortFacts[] =>
      facts?.ports.filter((port) => port.fabric === fabric && port.guid) ?? [];
    const peers = nodes
      .filter((one) => one !== node && one.presence === 'connected' && portsOf(one).some(({ isActive }) => isActive))
      .sort((a, b) => (a.id < b.id ? -1 : 1));
    const peer = peers.find(({ id }) => id > node.id) ?? peers[0];
    if (!peer) continue;

    // Where each rail is a network of its own, a port reaches only its namesake.
    const targets = portsOf(peer).filter(({ isActive }) => isActive);
    const listening = await ask(
      peer,
      { case: 'ibListen', value: { ports: targets.map(({ name }) => name) } },
      limitsMs.ping,
    );
    const pings = portsOf(node).map(async ({ name: port, isActive }, i) => {
      const { name = '', guid = '' } = targets.find((one) => one.name === port) ?? targets[i % targets.length] ?? {};
      const about = { fabric, port, peer: `${peer.id} ${name}` };
      if (!isActive || listening.failure)
        return { ...about, ok: false, detail: isActive ? `${peer.id}: ${listening.failure}` : 'the port is down' };
      return { ...about, ...findingOf(await ask(node, { case: 'ibPing', value: { port, guid } }, limitsMs.ping)) };
    });
    findings.push(...(await Promise.all(pings)));
  }
  return findings;
}
