// Why a replica could or could not go into each pool. It applies the same constraints as the placer, to every node.
import { unknownFabric } from '../../common/fleet/names.js';
import { groupBy } from '../../common/group-by.js';
import { fabricsOf, type Node } from '../fleet/node.js';
import { type Host, hostsOf, type Obstacle } from './host.js';
import type { Template } from './template.js';

export interface Verdict {
  readonly profile: string;
  readonly gpu_class: string | null;
  /** `none` for the nodes that have none, and null if there is no pool at all. */
  readonly fabric: string | null;
  readonly fits: boolean;
  readonly reason: Obstacle['reason'] | 'no_such_gpu_class' | 'no_nodes' | 'no_fabric' | 'too_few_nodes' | null;
  readonly detail: string;
}

const noFabric = 'none';

export function explain(nodes: readonly Node[], templates: readonly Template[]): Verdict[] {
  const hosts = hostsOf(nodes);
  const classes = [...new Set(hosts.flatMap(({ facts }) => facts.gpus.map(({ gpuClass }) => gpuClass)))].sort();
  return templates
    .toSorted((a, b) => b.priority - a.priority)
    .flatMap((template): Verdict[] => {
      const { gpuClass } = template.launch;
      const about = { profile: template.profile, gpu_class: gpuClass || null };
      const members = hosts
        .filter(({ facts }) => !gpuClass || facts.gpus.some((gpu) => gpu.gpuClass === gpuClass))
        .flatMap((host) =>
          (fabricsOf(host.node).length > 0 ? fabricsOf(host.node) : [noFabric]).map((fabric) => ({ fabric, host })),
        );
      if (members.length === 0) {
        const [reason, detail] =
          hosts.length === 0
            ? (['no_nodes', 'no agent has registered'] as const)
            : (['no_such_gpu_class', `no node has ${gpuClass}; the fleet has ${listed(classes) || 'no GPU'}`] as const);
        return [{ ...about, fabric: null, fits: false, reason, detail }];
      }
      return [...groupBy(members, ({ fabric }) => fabric)]
        .sort(([a], [b]) => (a < b ? -1 : 1))
        .map(([fabric, pool]) => ({
          ...about,
          fabric,
          ...judge(
            template,
            fabric,
            pool.map(({ host }) => host),
          ),
        }));
    });
}

function judge(
  { launch }: Template,
  fabric: string,
  pool: readonly Host[],
): Pick<Verdict, 'fits' | 'reason' | 'detail'> {
  const names = (hosts: readonly Host[]): string => listed(hosts.map(({ node }) => node.id));
  if (launch.nodes > 1 && (fabric === noFabric || fabric === unknownFabric)) {
    const cause = fabric === noFabric ? 'no InfiniBand' : 'InfiniBand that no `fabrics` entry names';
    return {
      fits: false,
      reason: 'no_fabric',
      detail: `${launch.nodes} nodes must share a fabric; ${names(pool)}: ${cause}`,
    };
  }

  const judged = pool.map((host) => ({ host, obstacle: host.obstacleTo(launch, launch.nodes > 1 ? fabric : '') }));
  const able = judged.flatMap(({ host, obstacle }) => (obstacle ? [] : host));
  const blocked = [
    ...groupBy(
      judged.filter(({ obstacle }) => obstacle),
      ({ obstacle }) => obstacle?.detail,
    ),
  ];
  blocked.sort(([, a], [, b]) => b.length - a.length);
  const fits = able.length >= launch.nodes;
  const details = [
    ...(able.length > 0 ? [`room on ${names(able)}${fits ? '' : `, but ${launch.nodes} nodes are needed`}`] : []),
    ...blocked.slice(0, 5).map(([detail = '', group]) => `${names(group.map(({ host }) => host))}: ${detail}`),
  ];
  const reason = pool.length < launch.nodes ? 'too_few_nodes' : (blocked[0]?.[1][0]?.obstacle?.reason ?? null);
  return { fits, reason: fits ? null : reason, detail: details.join('; ') };
}

function listed(names: readonly string[]): string {
  return `${names.slice(0, 5).join(', ')}${names.length > 5 ? ` and ${names.length - 5} more` : ''}`;
}
