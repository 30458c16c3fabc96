import { unknownFabric } from '../../common/fleet/names.js';
import { suggest } from '../../common/suggest.js';
import type { FabricLabel } from '../config.js';
import type { Port } from './infiniband.js';

/** `fabric` is absent for an Ethernet port that no label names. */
export type AttachedPort = Port & { readonly fabric?: string };

/** By label, else by GID prefix. A label for one port beats one for its whole adapter. */
export function attach(
  ports: readonly Port[],
  labels: readonly FabricLabel[],
): { ports: AttachedPort[]; problems: string[] } {
  const named = (name: string): string | undefined => labels.find(({ hcas }) => hcas.includes(name))?.name;
  const fabricOf = ({ hca, port, link_layer, gid_prefix }: Port): string | undefined => {
    const label = named(`${hca}:${port}`) ?? named(hca);
    if (label !== undefined || link_layer !== 'InfiniBand') return label;
    return labels.find((one) => gid_prefix !== undefined && one.gid_prefix === gid_prefix)?.name ?? unknownFabric;
  };

  const present = [...new Set(ports.flatMap(({ hca, port }) => [hca, `${hca}:${port}`]))];
  const problems = labels.flatMap(({ name, hcas }) =>
    hcas.flatMap((hca) =>
      present.includes(hca)
        ? []
        : `the fabric \`${name}\` lists \`${hca}\`, which this host lacks${present.length > 0 ? `; ${suggest(hca, present)}` : ''}`,
    ),
  );
  return { ports: ports.map((port) => ({ ...port, fabric: fabricOf(port) })), problems };
}
