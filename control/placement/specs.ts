import { create } from '@bufbuild/protobuf';
import { type ShardSpec, ShardSpecSchema } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { Placement } from './placer.js';

interface Birth {
  readonly model: string;
  /** 24 random bits. They make the replica's id, and choose its ports. */
  readonly serial: number;
  readonly apiKey: string;
  readonly nowMs: number;
  readonly defaultPriority?: number;
}

/** The leader's comes first. */
export function specsOf(
  { template, fabric, seats }: Placement,
  { model, serial, apiKey, nowMs, defaultPriority }: Birth,
): ShardSpec[] {
  const { profile, launch, startupLimitMs, stallLimitMs } = template;
  const stem =
    model
      .replace(/[^\w.-]+/g, '-')
      .slice(-48)
      .replace(/^[^a-z\d]+/i, '') || 'replica';
  const leader = seats[0]?.host;
  const isSpread = seats.length > 1;
  const mode = launch.launchMode || (leader?.facts.prefersRay ? 'ray' : 'mp');
  return seats.map(({ host, gpus }, rank) =>
    create(ShardSpecSchema, {
      model,
      profile,
      launch,
      rank,
      fabric,
      apiKey,
      startupLimitMs,
      stallLimitMs,
      defaultPriority,
      replicaId: `${stem}-${serial.toString(16).padStart(6, '0')}`,
      nodes: seats.map((seat) => seat.host.node.id),
      ibPorts: fabric ? host.portsOn(fabric).map(({ name }) => name) : [],
      gpuUuids: gpus.map(({ uuid }) => uuid),
      address: host.facts.address,
      httpPort: host.freePorts(1, serial)[0],
      leaderAddress: leader?.facts.address,
      rendezvousPort: isSpread ? leader?.freePorts(2, serial)[1] : 0,
      transferPort: launch.role ? leader?.freePorts(3, serial)[isSpread ? 2 : 1] : 0,
      usesRay: isSpread && launch.engine === 'vllm' && mode === 'ray',
      createdAtMs: nowMs,
    }),
  );
}
