import { replicaCounts } from '../rig/config.js';
import type { Rig } from '../rig/rig.js';
import { unless } from '../wait.js';

/** Holds the host's processes against control's list, both ways. */
export async function orphans(rig: Rig): Promise<string[]> {
  const [engines, { replicas }] = [await rig.engines(), await rig.fleet()];
  const endpoints = await Promise.all(rig.pickers.map((picker) => picker.metric('llmgw_endpoint_info')));
  return [
    ...engines.flatMap(({ pid, node, replica }) =>
      unless(
        replicas.some(({ id, nodes }) => id === replica && nodes.includes(node)),
        `control knows nothing of ${replica} on ${node}, process ${pid}`,
      ),
    ),
    ...replicas.flatMap(({ id }) =>
      unless(
        engines.some(({ replica }) => replica === id),
        `${id} has no process`,
      ),
    ),
    ...endpoints.flatMap((count, i) =>
      unless(count === replicas.length, `${rig.pickers[i].name} has ${count} endpoints`),
    ),
  ];
}

export async function duplicates(rig: Rig): Promise<string[]> {
  const [engines, { replicas }] = [await rig.engines(), await rig.fleet()];
  return Object.entries(replicaCounts).flatMap(([model, wanted]) => {
    const own = replicas.filter((replica) => replica.model === model);
    const running = engines.filter(({ replica }) => own.some(({ id }) => id === replica));
    return unless(running.length === wanted, `${model} has ${running.length} engines, not ${wanted}`);
  });
}

/** This finds a duplicate that has been stopped again, and an engine that was restarted for nothing. */
export function needlessStarts(rig: Rig, sinceMs: number, allowed = 0): string[] {
  const started = rig.journal.read('started').filter(({ atMs }) => atMs >= sinceMs);
  return unless(started.length <= allowed, `${started.map(({ replica }) => replica)} started, where ${allowed} may`);
}
