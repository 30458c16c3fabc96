import { type Diagnosis, failure, failureFrom, fine, warning } from '../../common/doctor/diagnosis.js';
import { unknownFabric } from '../../common/fleet/names.js';
import { abnormalThrottles } from '../../common/fleet/throttles.js';
import { groupBy } from '../../common/group-by.js';
import type { Gpu } from './gpus.js';
import type { Hardware } from './hardware.js';

/** The first that runs programs built for CUDA 12. */
const oldestDriver = 525;

export function diagnoseHardware({ gpus, ports, problems }: Hardware, lockableBytes: number): Diagnosis[] {
  const unknown = problems.map((problem): Diagnosis => {
    const fix = 'correct that, and see what `llmgw-agent discover` then finds';
    return { fix, ...failureFrom('discovery', problem, fix), result: 'warning' };
  });
  return [...unknown, ...diagnoseGpus(gpus), ...diagnosePorts(ports, lockableBytes)];
}

function* diagnoseGpus(gpus: readonly Gpu[]): Iterable<Diagnosis> {
  if (gpus.length === 0) {
    yield warning(
      'gpus',
      'none is found, so only profiles for CPUs fit here',
      "install NVIDIA's driver and nvidia-smi",
    );
    return;
  }
  const counts = [...groupBy(gpus, (gpu) => gpu.class)].map(([name, { length }]) => `${length} × ${name}`);
  yield fine('gpus', counts.join(', '));
  const driver = gpus[0]?.driver_version ?? 'of an unknown version';
  yield parseInt(driver) < oldestDriver
    ? failure('driver', `${driver} is too old for CUDA 12`, `install ${oldestDriver} or later`)
    : fine('driver', driver);

  for (const { index, faults, mig, throttled_by } of gpus) {
    const subject = `gpu ${index}`;
    if (faults.length > 0)
      yield failure(subject, faults.join(', '), 'drain the node and reboot it; replace the card if this returns');
    if (mig) yield warning(subject, 'it is in MIG mode, and gets no replica', `run \`nvidia-smi -i ${index} -mig 0\``);
    const throttles = abnormalThrottles(throttled_by);
    if (throttles.length > 0)
      yield warning(subject, `it is throttled by ${throttles.join(', ')}`, 'check its cooling and power supply');
  }
}

function* diagnosePorts(ports: Hardware['ports'], lockableBytes: number): Iterable<Diagnosis> {
  const byFabric = groupBy(ports, ({ fabric }) => fabric);
  byFabric.delete(undefined);
  if (byFabric.size === 0) {
    yield fine('fabrics', 'none, so each replica stays on this node');
    return;
  }
  for (const [fabric = '', own] of byFabric) {
    const [subject, names] = [
      `fabric ${fabric}`,
      (some: typeof own) => some.map((one) => `${one.hca}:${one.port}`).join(', '),
    ];
    const down = own.filter(({ active }) => !active);
    if (fabric === unknownFabric)
      yield warning(
        subject,
        `no label names ${names(own)}`,
        "list them under `fabrics`, here or by `gid_prefix` in control's config",
      );
    else if (down.length > 0)
      yield warning(subject, `down: ${names(down)}`, 'check the cables, and that a subnet manager runs');
    else yield fine(subject, `active: ${names(own)}`);
  }
  if (lockableBytes !== Infinity) {
    const fix = 'run the agent from its systemd unit, or after `ulimit -l unlimited`';
    yield warning('locked memory', `engines may lock ${lockableBytes / 1024} KiB, too little for RDMA`, fix);
  }
}
