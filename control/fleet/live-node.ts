import { formatAddress, isIpAndPort } from '../../common/address.js';
import type { Config } from '../../common/config/schema.js';
import { launchedEngines } from '../../common/engines/traits.js';
import { idPattern, unknownFabric } from '../../common/fleet/names.js';
import { isBefore, shardStates } from '../../common/fleet/shard-state.js';
import type {
  NodeFacts,
  Report,
  ShardSpec,
  ShardStatus,
  WeightsReport,
} from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { AgentSession, ShardCommand } from './agent-session.js';
import type { Intent, Node, Shard } from './node.js';
import { Quarantine } from './quarantine.js';

const missedHeartbeats = 3;

/** A node as it last reported, with the commands that it has been given since. */
export class LiveNode implements Node {
  presence: Node['presence'];
  facts: NodeFacts | undefined;
  shards: readonly Shard[] = [];
  weights: WeightsReport | undefined;
  session: AgentSession | undefined;
  /** How far its time of day is ahead of control's, less the time that its report took. */
  clockOffsetMs: number | undefined;
  readonly quarantine = new Quarantine();

  constructor(
    readonly id: string,
    public intent: Intent,
    isLost: boolean,
    public heardAtMs: number,
  ) {
    this.presence = isLost ? 'lost' : 'silent';
  }

  get quarantined(): ReadonlyMap<string, string> {
    return this.quarantine.causes;
  }

  /** Says whether the planner has news, and what has just been quarantined. */
  take(report: Report, nowMs: number, { fabrics, fleet }: Config): { hasNews: boolean; faults: string[] } {
    const summary = (): string =>
      this.presence +
      String(this.facts?.heldWeights) +
      this.shards.map(({ spec, state, requests }) => spec.replicaId + state + String(requests === 0)).join();
    const before = summary();
    [this.presence, this.heardAtMs, this.facts] = ['connected', nowMs, report.facts ?? this.facts];
    this.weights = report.weights;
    if (report.commandsSeen === this.session?.commandsSent)
      this.shards = report.shards.flatMap((status) => this.#shardOf(status, nowMs) ?? []);

    for (const port of this.facts?.ports ?? [])
      if (port.fabric === unknownFabric)
        port.fabric = fabrics.find((one) => one.gid_prefix === port.gidPrefix)?.name ?? unknownFabric;
    const inUse = this.shards.flatMap(({ spec, state }) =>
      isBefore(state, 'failed') ? [...spec.gpuUuids, ...spec.ibPorts] : [],
    );
    const faults = this.facts ? this.quarantine.review(this.facts, inUse, nowMs, fleet.quarantine.ms) : [];
    return { hasNews: summary() !== before || faults.length > 0, faults };
  }

  /** Says whether it has just fallen silent. */
  checkPulse(nowMs: number, heartbeatMs: number): boolean {
    if (this.presence !== 'connected' || (this.session && nowMs - this.heardAtMs <= missedHeartbeats * heartbeatMs))
      return false;
    this.presence = 'silent';
    return true;
  }

  /**
   * The command counts as done at once, so that the next round does not repeat it. If it never arrives, the agent's next
   * registration says so. A shard that is stopped on a silent node is forgotten, and dealt with if the node returns.
   */
  command(command: ShardCommand, nowMs: number): void {
    this.session?.command(command);
    const fresh = { sinceMs: nowMs, failure: '' };
    if (command.case === 'start') {
      this.shards = [
        ...this.shards,
        { ...fresh, spec: command.value, state: 'pending', requests: 0, contextTokens: 0 },
      ];
      return;
    }
    // It counts as busy until the agent has looked again.
    const state = command.case === 'drain' ? 'draining' : 'stopping';
    this.shards = this.shards.flatMap((shard) => {
      if (shard.spec.replicaId !== command.value || !isBefore(shard.state, state)) return shard;
      return state === 'stopping' && this.presence !== 'connected' ? [] : { ...shard, ...fresh, state, requests: 1 };
    });
  }

  /** What it was stopping can no longer be waited for. */
  lose(): void {
    this.presence = 'lost';
    this.shards = this.shards.filter(({ state }) => state !== 'stopping');
  }

  /** A node speaks only for itself. */
  #shardOf(
    { spec, readyForMs, failure, requests, contextTokens, weightsFingerprint, awaitsPeers, ...status }: ShardStatus,
    nowMs: number,
  ): Shard | undefined {
    if (spec?.nodes[spec.rank] !== this.id || !isUsable(spec)) return undefined;
    const state = shardStates.find((known) => known === status.state) ?? 'pending';
    const earlier = this.shards.find((one) => one.spec.replicaId === spec.replicaId && one.state === state);
    const sinceMs = earlier?.sinceMs ?? nowMs - (state === 'ready' ? (readyForMs ?? 0) : 0);
    return { spec, state, sinceMs, failure, requests, contextTokens, weightsFingerprint, awaitsPeers };
  }
}

function isUsable({ replicaId, address, httpPort, launch }: ShardSpec): boolean {
  const isKnownEngine = launchedEngines.some((engine) => engine === launch?.engine);
  return isKnownEngine && idPattern.test(replicaId) && isIpAndPort(formatAddress({ host: address, port: httpPort }));
}
