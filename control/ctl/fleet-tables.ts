// The fleet, for people.
import { firstFew } from '../../common/first-few.js';
import { abnormalThrottles } from '../../common/fleet/throttles.js';
import { groupBy } from '../../common/group-by.js';
import { sheet, table } from '../../common/tables.js';
import type { Reply } from './context.js';

export function nodeTable(nodes: readonly Reply<'node'>[]): string {
  const rows = nodes.map(({ id, state, cordoned, fabrics, gpus, free_gpus, replicas, problems }) => {
    const classes = [...groupBy(gpus, (gpu) => gpu.class)].map(([name, { length }]) => `${length} × ${name}`);
    const hottest = Math.max(...gpus.map(({ temperature_c }) => temperature_c ?? -Infinity));
    const unusable = gpus.filter((gpu) => gpu.unusable && gpu.unusable !== 'quarantined');
    const idle = [...groupBy(unusable, (gpu) => gpu.unusable)].map(
      ([cause, own]) => `GPU ${own.map(({ index }) => index).join(',')} ${cause ?? ''}`,
    );
    const throttles = [...new Set(gpus.flatMap(({ throttled_by }) => abnormalThrottles(throttled_by)))].map(
      (cause) => `throttled by ${cause}`,
    );
    return {
      id,
      state: cordoned && (state === 'lost' || state === 'unreachable') ? `${state}, cordoned` : state,
      fabrics: fabrics.join(','),
      gpus: classes.join(', '),
      free: free_gpus,
      replicas: replicas.length,
      celsius: Number.isFinite(hottest) ? hottest : null,
      notes: [...problems, ...idle, ...throttles].join('; '),
    };
  });
  return table(rows, 'No agent has registered. `llmgw-ctl nodes join NODE` enrols one.');
}

export function nodeSheet(node: Reply<'node'>): string {
  const gpus = node.gpus.map((gpu) => ({
    gpu: gpu.index,
    class: gpu.class,
    nvlink_domain: gpu.nvlink_domain,
    numa: gpu.numa_node,
    used_mib: gpu.memory_used_mib,
    celsius: gpu.temperature_c,
    watts: gpu.power_w,
    use: gpu.replica ?? gpu.unusable ?? 'free',
  }));
  const about = sheet({
    address: node.address,
    engines: node.engines.join(', '),
    cpus: node.cpus,
    release: node.release,
  });
  return [nodeTable([node]), about, table(gpus, ''), table(node.ports, '')].filter(Boolean).join('\n\n');
}

/** Control learns of replicas only from their nodes' reports. It no longer waits for those of a lost node. */
export function replicaTable(replicas: readonly Reply<'replica'>[], allNodes: readonly Reply<'node'>[]): string {
  const hasRoles = replicas.some(({ role }) => role);
  const rows = replicas.map(({ id, model, state, profile, role, fabric, nodes, gpus, inflight, note }) => ({
    id,
    model,
    state,
    profile,
    ...(hasRoles && { role }),
    fabric,
    nodes: nodes.join(','),
    gpus,
    inflight,
    note,
  }));
  const unheard = allNodes.flatMap(({ id, state, heard_at }) => (state === 'unreachable' && !heard_at ? id : []));
  if (unheard.length === 0) return table(rows, 'No replica is placed.');
  const caveat = `Replicas may be running on nodes that have not reported since this control began to lead: ${firstFew(unheard, 5)}.`;
  return [table(rows, ''), caveat].filter(Boolean).join('\n\n');
}

export function modelTable(models: readonly Reply<'model'>[]): string {
  const hasAdapters = models.some(({ adapters }) => adapters.length > 0);
  const rows = models.map(
    ({
      name,
      origin,
      adapters,
      ready,
      wanted,
      up_to_date,
      endpoints,
      queued,
      revision,
      state,
      note,
      rolled_back,
      stale_capacity,
    }) => ({
      name,
      from: origin,
      ready: revision === null ? null : `${ready}/${wanted}`,
      up_to_date: revision && up_to_date,
      endpoints,
      ...(hasAdapters && { adapters: firstFew(adapters, 3, ',') }),
      queued,
      revision,
      state,
      note:
        note ??
        (rolled_back && `rolled back: ${rolled_back}`) ??
        (stale_capacity.length > 0 ? `stale capacity: ${stale_capacity.join(', ')}` : null),
    }),
  );
  return table(rows, 'There are no models.');
}

export function modelSheet(model: Reply<'model'>): string {
  const { aliases, adapters, max_replicas, inflight } = model;
  const about = sheet({ aliases: aliases.join(', '), adapters: adapters.join(', '), max_replicas, inflight });
  return `${modelTable([model])}\n\n${about}`;
}
