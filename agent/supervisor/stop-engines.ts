import { rm } from 'node:fs/promises';
import { ProcessTree } from './process-tree.js';
import { bootId, listProcesses } from './processes.js';
import { readRecords, recordPath } from './records.js';
import type { WorkDir } from './work-dir.js';

/** Ends all that agents with this folder have started, and returns the replicas' ids. */
export async function stopEngines(workDir: WorkDir, graceMs: number): Promise<string[]> {
  const [records, boot] = [await readRecords(workDir.shards), await bootId()];
  const marked = (await listProcesses()).flatMap(({ marker = '' }) => workDir.replicaIdOf(marker) ?? []);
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
