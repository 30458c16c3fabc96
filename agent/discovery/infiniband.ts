import { join } from 'node:path';
import { listNames, numaNodeOf, readNumber, readValue } from './sysfs.js';

export interface Port {
  readonly hca: string;
  readonly port: number;
  /** `InfiniBand`, or `Ethernet` for RoCE and for plain network cards. */
  readonly link_layer?: string;
  readonly active: boolean;
  readonly rate_gbps?: number;
  readonly gid_prefix?: string;
  readonly guid?: string;
  readonly lid?: number;
  readonly numa_node?: number;
  readonly link_downed?: number;
}

export async function discoverPorts(sysfs: string): Promise<Port[]> {
  const root = join(sysfs, 'class/infiniband');
  const ports: Port[] = [];
  for (const hca of await listNames(root)) {
    for (const port of await listNames(root, hca, 'ports')) {
      const folder = join(root, hca, 'ports', port);
      const gid = /^((?:[\da-f]{4}:){3}[\da-f]{4}):([\da-f:]{19})$/.exec((await readValue(folder, 'gids/0')) ?? '');
      ports.push({
        hca,
        port: Number(port),
        link_layer: await readValue(folder, 'link_layer'),
        active: (await readValue(folder, 'state')) === '4: ACTIVE',
        rate_gbps: await readNumber(folder, 'rate'),
        gid_prefix: gid?.[1],
        guid: gid?.[2] && `0x${gid[2].replaceAll(':', '')}`,
        lid: Number(await readValue(folder, 'lid')) || undefined,
        numa_node: await numaNodeOf(join(root, hca, 'device')),
        link_downed: await readNumber(folder, 'counters/link_downed'),
      });
    }
  }
  return ports;
}
