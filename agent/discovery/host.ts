import { availableParallelism, cpus, freemem, totalmem } from 'node:os';
import { join } from 'node:path';
import { listNames, readNumber, readValue } from './sysfs.js';

export interface Host {
  readonly cpu_model?: string;
  /** Hardware threads that this process may use. */
  readonly cpus: number;
  readonly memory_mib: number;
  readonly memory_available_mib: number;
  readonly sensors: readonly Sensor[];
}

interface Sensor {
  readonly chip: string;
  readonly label: string;
  readonly unit: string;
  readonly value: number;
}

/** By the names that hwmon gives its files, with what it divides a unit into. */
const scales: Readonly<Record<string, { unit: string; parts: number } | undefined>> = {
  temp: { unit: 'celsius', parts: 1e3 },
  power: { unit: 'watts', parts: 1e6 },
  fan: { unit: 'rpm', parts: 1 },
};

export async function discoverHost(sysfs: string): Promise<Host> {
  const mib = (bytes: number): number => Math.floor(bytes / 2 ** 20);
  // A container's limit counts, if it has one.
  const totalBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return {
    cpu_model: cpus()[0]?.model,
    cpus: availableParallelism(),
    memory_mib: mib(totalBytes),
    memory_available_mib: mib(Math.min(freemem(), totalBytes)),
    sensors: await readSensors(join(sysfs, 'class/hwmon')),
  };
}

async function readSensors(root: string): Promise<Sensor[]> {
  const sensors: Sensor[] = [];
  for (const device of await listNames(root)) {
    const chip = (await readValue(root, device, 'name')) ?? device;
    for (const file of await listNames(root, device)) {
      const [, name = '', kind = ''] = /^(([a-z]+)\d+)_(?:input|average)$/.exec(file) ?? [];
      const scale = scales[kind];
      const reading = scale && (await readNumber(root, device, file));
      if (!scale || reading === undefined) continue;
      sensors.push({
        chip,
        label: (await readValue(root, device, `${name}_label`)) ?? name,
        unit: scale.unit,
        value: reading / scale.parts,
      });
    }
  }
  return sensors;
}
