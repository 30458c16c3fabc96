import { unknownFabric } from '../../common/fleet/names.js';
import { sheet, table } from '../../common/tables.js';
import type { Hardware } from './hardware.js';

/** For people. `--json` has the rest. */
export function summarise({ host, gpus, ports }: Hardware): string {
  const temperatures = host.sensors.flatMap(({ unit, value }) => (unit === 'celsius' ? value : []));
  const machine = {
    cpus: `${host.cpus} × ${host.cpu_model ?? 'unknown'}`,
    memory: `${(host.memory_mib / 1024).toFixed(0)} GiB`,
    hottest_sensor: temperatures.length > 0 ? `${Math.max(...temperatures)} °C` : undefined,
  };
  const cards = gpus.map((gpu) => ({
    gpu: gpu.index,
    class: gpu.class,
    numa: gpu.numa_node,
    nvlink_domain: gpu.nvlink_domain,
    used_mib: gpu.memory_used_mib,
    celsius: gpu.temperature_c,
    watts: gpu.power_w,
    processes: gpu.processes.length,
    notes: [
      ...gpu.faults,
      ...(gpu.mig ? ['in MIG mode'] : []),
      ...gpu.throttled_by.map((reason) => `throttled by ${reason}`),
    ].join('; '),
  }));
  const links = ports.map(({ hca, port, fabric, link_layer, active, rate_gbps, numa_node, gid_prefix }) => ({
    ...{ port: `${hca}:${port}`, fabric, link_layer, state: active ? 'active' : 'down' },
    ...{ gbps: rate_gbps, numa: numa_node, gid_prefix },
  }));
  const advice = ports.some(({ fabric }) => fabric === unknownFabric)
    ? ["Name each port's fabric under `fabrics` in the config."]
    : [];
  return [
    sheet(machine),
    table(cards, 'No GPU was found.'),
    table(links, 'No InfiniBand port was found.'),
    ...advice,
  ].join('\n\n');
}
