// What the agent keeps of each shard, so that the next agent can adopt it.
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { fromJson, type JsonValue, toJson } from '@bufbuild/protobuf';
import { z } from 'zod';
import { idPattern } from '../../common/fleet/names.js';
import { shardStates } from '../../common/fleet/shard-state.js';
import { StateFile } from '../../common/state-file.js';
import { type ShardSpec, ShardSpecSchema } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { Spec } from '../engines/adapter.js';

const processes = z.array(z.object({ pid: z.int(), start_ticks: z.int() }));

const schema = z.object({
  spec: z.custom<JsonValue>((value) => typeof value === 'object'),
  state: z.enum(shardStates),
  failure: z.string(),
  boot_id: z.string(),
  roots: processes,
  members: processes,
  ready_at_ms: z.number().optional(),
  context_tokens: z.int(),
});

export type ShardRecord = Omit<z.output<typeof schema>, 'spec'> & { readonly spec: Spec };

export function isSound(spec: ShardSpec): spec is Spec {
  return spec.launch !== undefined && idPattern.test(spec.replicaId);
}

export function recordPath(folder: string, replicaId: string): string {
  return join(folder, `${replicaId}.json`);
}

export function writeRecord(folder: string, record: ShardRecord): Promise<void> {
  const file = new StateFile(recordPath(folder, record.spec.replicaId), 1, schema);
  return file.write({ ...record, spec: toJson(ShardSpecSchema, record.spec) });
}

/** One that cannot be read is an error. To skip it would be to kill an engine that may be serving. */
export async function readRecords(folder: string): Promise<ShardRecord[]> {
  const records: ShardRecord[] = [];
  for (const name of (await readdir(folder)).filter((one) => one.endsWith('.json'))) {
    const stored = await new StateFile(join(folder, name), 1, schema).read();
    const spec = stored && fromJson(ShardSpecSchema, stored.spec, { ignoreUnknownFields: true });
    if (spec && isSound(spec)) records.push({ ...stored, spec });
  }
  return records;
}
