import type { ShardSpec } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { Replica } from '../fleet/replica.js';
import { type Placement, Placer } from '../placement/placer.js';
import { specsOf } from '../placement/specs.js';
import { Spread } from '../placement/spread.js';
import type { World } from './world.js';

/** What the steps of one round share. */
export class Draft {
  readonly placer: Placer;
  #usedSerials: Set<number> | undefined;

  constructor(
    readonly world: World,
    readonly newEngineKey: () => string,
  ) {
    this.placer = new Placer(world.nodes, world);
  }

  /** Makes a replica's shards, and keeps their room from the rest of the round. */
  take(model: string, placement: Placement, apiKey: string): ShardSpec[] {
    const { nowMs, defaultPriority } = this.world;
    const specs = specsOf(placement, { model, apiKey, serial: this.#nextSerial(), nowMs, defaultPriority });
    this.placer.take(specs);
    return specs;
  }

  spreadOf(replicas: readonly Replica[]): Spread {
    return new Spread(replicas, this.world.policy.facility.spread_over);
  }

  addTo(spread: Spread, [spec]: readonly ShardSpec[]): void {
    if (spec)
      spread.add(
        spec.nodes.flatMap((id) => this.placer.stock.hosts.get(id)?.node ?? []),
        spec.fabric,
      );
  }

  /** 24 bits that no replica has. */
  #nextSerial(): number {
    const { nodes, random } = this.world;
    const used = (this.#usedSerials ??= new Set(
      nodes.flatMap(({ shards }) => shards.map(({ spec }) => parseInt(spec.replicaId.slice(-6), 16))),
    ));
    let serial = Math.floor(random() * 2 ** 24);
    while (used.has(serial)) serial = (serial + 1) % 2 ** 24;
    used.add(serial);
    return serial;
  }
}
