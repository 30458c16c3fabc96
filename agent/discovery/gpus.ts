import { join } from 'node:path';
import { gpuClassOf } from './gpu-class.js';
import { numberIn, pciAddressOf, readSmiCsv, type SmiRow } from './smi-csv.js';
import { numaNodeOf } from './sysfs.js';
import type { Tool } from './tool.js';
import { readTopology } from './topology.js';
import { fatalXids, readXids } from './xid.js';

/** A fact that is absent is one that the driver does not give. */
export interface Gpu {
  /** It can change at a boot, so cards are known by their UUID. */
  readonly index: number;
  readonly uuid: string;
  readonly name: string;
  readonly class: string;
  readonly pci_address: string;
  readonly driver_version?: string;
  readonly compute_capability?: string;
  readonly memory_mib: number;
  readonly memory_used_mib?: number;
  readonly numa_node?: number;
  readonly nvlink_domain?: number;
  readonly nearest_hcas: readonly string[];
  /** A card in MIG mode still reports all its memory, though no engine can have it whole. */
  readonly mig: boolean;
  readonly temperature_c?: number;
  readonly power_w?: number;
  readonly power_limit_w?: number;
  readonly throttled_by: readonly string[];
  readonly xids: readonly number[];
  readonly faults: readonly string[];
  readonly processes: readonly { readonly pid?: number; readonly name?: string; readonly memory_mib?: number }[];
}

interface Sources {
  readonly nvidiaSmi: Tool;
  readonly dmesg: Tool;
  readonly sysfs: string;
  /** For a card that has no memory of its own, such as the GB10. */
  readonly hostMemoryMib: number;
}

const essentialFields = ['index', 'uuid', 'name', 'pci.bus_id', 'memory.total', 'memory.used', 'driver_version'];

/** One field that a driver lacks fails the whole query, so these are asked for only if its help lists them. */
const optionalFields = [
  ...[
    'compute_cap',
    'mig.mode.current',
    'temperature.gpu',
    'power.draw',
    'power.limit',
    'clocks_throttle_reasons.active',
  ],
  ...[
    'ecc.errors.uncorrected.volatile.total',
    'remapped_rows.pending',
    'remapped_rows.failure',
    'retired_pages.pending',
  ],
  ...['gpu_recovery_action', 'clocks_event_reasons.active'],
];

/** NVML's bits, leaving out those for an idle card and for clocks that were set on purpose. */
const throttles = { power_cap: 0x4, hardware_slowdown: 0x8, heat: 0x20 | 0x40, power_brake: 0x80 };

/** A host without the driver has no GPUs and no problem. Whatever else goes wrong is a problem, and costs only what depends on it. */
export async function discoverGpus({
  nvidiaSmi,
  dmesg,
  sysfs,
  hostMemoryMib,
}: Sources): Promise<{ gpus: Gpu[]; problems: string[] }> {
  const help = await nvidiaSmi.run('--help-query-gpu');
  if (help.failure?.kind === 'missing') return { gpus: [], problems: [] };
  const problems = new Set<string>();
  let hasHung = help.failure?.kind === 'hung';
  if (help.failure) problems.add(help.failure.cause);
  const ask = async (...args: string[]): Promise<string> => {
    if (hasHung) return '';
    const { output, failure } = await nvidiaSmi.run(...args);
    if (failure) problems.add(failure.cause);
    hasHung = failure?.kind === 'hung';
    return output;
  };

  const fields = [...essentialFields, ...optionalFields.filter((field) => help.output.includes(`"${field}"`))];
  const rows = readSmiCsv(await ask(`--query-gpu=${fields.join(',')}`, '--format=csv'), 'uuid').filter((row) =>
    row.has('uuid'),
  );
  const apps =
    rows.length === 0
      ? []
      : readSmiCsv(
          await ask('--query-compute-apps=gpu_uuid,pid,process_name,used_gpu_memory', '--format=csv'),
          'gpu_uuid',
          'process_name',
        );
  const places = readTopology(rows.length === 0 ? '' : await ask('topo', '-m'));
  const log = await dmesg.run();
  if (log.failure) problems.add(`Xid errors cannot be seen: ${log.failure.cause}`);
  const xids = readXids(log.output);

  const gpus = await Promise.all(
    rows.map(async (row): Promise<Gpu> => {
      const [index = 0, uuid = '', name = ''] = [numberIn(row, 'index'), row.get('uuid'), row.get('name')];
      const address = pciAddressOf(row.get('pci.bus_id') ?? '');
      const memoryMib = numberIn(row, 'memory.total') ?? (/\bGB10\b/.test(name) ? hostMemoryMib : 0);
      const codes = [...(xids.get(address) ?? [])];
      const reasons = Number(row.get('clocks_event_reasons.active') ?? row.get('clocks_throttle_reasons.active') ?? 0);
      return {
        index,
        uuid,
        name,
        class: gpuClassOf(name, memoryMib),
        pci_address: address,
        driver_version: row.get('driver_version'),
        compute_capability: row.get('compute_cap'),
        memory_mib: memoryMib,
        memory_used_mib: numberIn(row, 'memory.used'),
        numa_node: (await numaNodeOf(join(sysfs, 'bus/pci/devices', address))) ?? places.get(index)?.numaNode,
        nvlink_domain: places.get(index)?.nvlinkDomain,
        nearest_hcas: places.get(index)?.nearestHcas ?? [],
        mig: row.get('mig.mode.current') === 'Enabled',
        temperature_c: numberIn(row, 'temperature.gpu'),
        power_w: numberIn(row, 'power.draw'),
        power_limit_w: numberIn(row, 'power.limit'),
        throttled_by: Object.entries(throttles).flatMap(([reason, bits]) => (reasons & bits ? reason : [])),
        xids: codes,
        faults: [...(memoryMib === 0 ? ['its memory cannot be read'] : []), ...faultsIn(row), ...describeFatal(codes)],
        processes: apps
          .filter((app) => app.get('gpu_uuid') === uuid)
          .map((app) => ({
            pid: numberIn(app, 'pid'),
            name: app.get('process_name'),
            memory_mib: numberIn(app, 'used_gpu_memory'),
          })),
      };
    }),
  );

  for (const [address, codes] of xids) {
    if (gpus.some((gpu) => gpu.pci_address === address)) continue;
    for (const fault of describeFatal([...codes])) problems.add(`the GPU at ${address} is not listed (${fault})`);
  }
  return { gpus, problems: [...problems] };
}

function faultsIn(row: SmiRow): string[] {
  const [errors = 0, action = 'None'] = [
    numberIn(row, 'ecc.errors.uncorrected.volatile.total'),
    row.get('gpu_recovery_action'),
  ];
  const isSet = (field: string): boolean => /^(yes|1)$/i.test(row.get(field) ?? '');
  return [
    errors > 0 && `uncorrected ECC errors: ${errors}`,
    isSet('remapped_rows.failure') && 'bad memory could not be remapped',
    (isSet('remapped_rows.pending') || isSet('retired_pages.pending')) && 'bad memory is in use until it is reset',
    action !== 'None' && `the driver asks for: ${action}`,
  ].filter((fault) => typeof fault === 'string');
}

function describeFatal(codes: readonly number[]): string[] {
  return codes.flatMap((code) => (fatalXids.has(code) ? `Xid ${code}: ${fatalXids.get(code) ?? ''}` : []));
}
