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

export function toolsOf({ discovery: { nvidia_smi, dmesg, timeout } }: AgentConfig): { nvidiaSmi: Tool; dmesg: Tool } {
  return { nvidiaSmi: new Tool(nvidia_smi, timeout.ms), dmesg: new Tool(dmesg, timeout.ms) };
}

/** It only reads, and never rejects. */
export async function discoverHardware(config: AgentConfig, tools = toolsOf(config)): Promise<Hardware> {
  const { fabrics, gpu_classes } = config;
  const { sysfs } = config.discovery;
  const host = await discoverHost(sysfs);
  const cards = await discoverGpus({ ...tools, sysfs, hostMemoryMib: host.memory_mib });
  const network = attach(await discoverPorts(sysfs), fabrics);
  const renamed = new Map(Object.entries(gpu_classes));
  return {
    host,
    gpus: cards.gpus.map((gpu) => ({ ...gpu, class: renamed.get(gpu.class) ?? gpu.class })),
    ports: network.ports,
    problems: [...cards.problems, ...network.problems],
  };
}
