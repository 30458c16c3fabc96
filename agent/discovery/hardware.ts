import type { AgentConfig } from '../config.js';
import { attach, type AttachedPort } from './fabrics.js';
import { discoverGpus, type Gpu } from './gpus.js';
import { discoverHost, type Host } from './host.js';
import { discoverPorts } from './infiniband.js';
import { Tool } from './tool.js';

export interface Hardware {
  readonly host: Host;
  readonly gpus: readonly Gpu[];
  readonly ports: readonly AttachedPort[];
  /** What could not be found out, and why. */
  readonly problems: readonly string[];
}

/** It only reads, and never rejects. */
export async function discoverHardware({ discovery, fabrics, gpu_classes }: AgentConfig): Promise<Hardware> {
  const { sysfs, timeout } = discovery;
  const host = await discoverHost(sysfs);
  const [nvidiaSmi, dmesg] = [new Tool(discovery.nvidia_smi, timeout.ms), new Tool(discovery.dmesg, timeout.ms)];
  const cards = await discoverGpus({ nvidiaSmi, dmesg, sysfs, hostMemoryMib: host.memory_mib });
  const network = attach(await discoverPorts(sysfs), fabrics);
  const renamed = new Map(Object.entries(gpu_classes));
  return {
    host,
    gpus: cards.gpus.map((gpu) => ({ ...gpu, class: renamed.get(gpu.class) ?? gpu.class })),
    ports: network.ports,
    problems: [...cards.problems, ...network.problems],
  };
}
