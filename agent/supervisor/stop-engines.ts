import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { messageOf, UserError } from '../../common/errors.js';
import { ProcessTree } from './process-tree.js';
import { bootId } from './processes.js';
import { readRecords, recordPath } from './records.js';
import { WorkDir } from './work-dir.js';

/** Ends all that agents with these folders have started, and returns the replicas' ids. Trouble with one folder spares no other. */
export async function stopEngines(folders: readonly string[], graceMs: number): Promise<string[]> {
  const results = await Promise.allSettled(folders.map((folder) => stopUnder(folder, graceMs)));
  const failures = results.flatMap((result) => (result.status === 'rejected' ? messageOf(result.reason) : []));
  if (failures.length > 0) throw new UserError(`some engines may still run: ${failures.join('; ')}`);
  return [...new Set(results.flatMap((result) => (result.status === 'fulfilled' ? result.value : [])))];
}

async function stopUnder(folder: string, graceMs: number): Promise<string[]> {
  if (!existsSync(folder)) throw new UserError(`there is no folder ${folder}`);
  const workDir = new WorkDir(folder);
  // Without the records, the markers still find nearly all.
  const [records, boot] = [await readRecords(workDir.shards).catch(() => []), await bootId()];
  const marked = await workDir.runningReplicaIds();
  const ids = [...new Set([...records.map(({ spec }) => spec.replicaId), ...marked])];
  const stop = async (id: string): Promise<void> => {
    const tree = new ProcessTree(workDir.markerOf(id));
    const record = records.find(({ spec, boot_id }) => spec.replicaId === id && boot_id === boot);
    if (record) await tree.adopt(record);
    await tree.end(graceMs);
    await rm(recordPath(workDir.shards, id), { force: true });
  };
  await Promise.all(ids.map(stop));
  return ids;
}
