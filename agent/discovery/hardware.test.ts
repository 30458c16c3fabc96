import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../../test/harness/command.js';
import { loadAgentConfig } from '../config.js';
import { gpuClassOf } from './gpu-class.js';
import { discoverHardware } from './hardware.js';
import { readTopology } from './topology.js';

/** A host made of files: `help`, `gpus`, `apps` and `topo` are what nvidia-smi prints, `log` is dmesg's, and `sys/…` is sysfs. */
function host(files: Record<string, string>, config: object = {}) {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  const all = {
    ...{ help: '', gpus: '', apps: '', topo: '', log: '' },
    'nvidia-smi': `#!/bin/sh\ncd ${path}; echo "$1" >> asked\ncase $1 in --help*) cat help;; --query-gpu*) cat gpus; ! grep -q Unable gpus;; --query-c*) cat apps;; topo) cat topo;; esac\n`,
    dmesg: `#!/bin/sh\ncat ${path}/log\n`,
    'agent.yaml': JSON.stringify({
      ...config,
      discovery: {
        nvidia_smi: `${path}/nvidia-smi`,
        dmesg: `${path}/dmesg`,
        sysfs: `${path}/sys`,
        ...config.discovery,
      },
    }),
    ...files,
  };
  for (const [name, text] of Object.entries(all)) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), text, { mode: 0o755 });
  }
  return { path, discover: async () => discoverHardware(await loadAgentConfig(join(path, 'agent.yaml'))) };
}

const columns =
  'index, uuid, name, pci.bus_id, memory.total [MiB], clocks_throttle_reasons.active, ecc.errors.uncorrected.volatile.total';

describe('GPUs', () => {
  test.each([
    ['NVIDIA H100 80GB HBM3', 81559, 'h100-80g'],
    ['NVIDIA H100 PCIe', 81559, 'h100-pcie-80g'],
    ['NVIDIA H200', 143771, 'h200-140g'],
    ['NVIDIA GH200 480GB', 97871, 'gh200-96g'],
    ['NVIDIA A100-SXM4-80GB', 81920, 'a100-80g'],
    ['NVIDIA A100-PCIE-40GB', 40960, 'a100-pcie-40g'],
    ['NVIDIA L40S', 46068, 'l40s-45g'],
    ['NVIDIA GeForce RTX 4090', 24564, '4090-24g'],
    ['NVIDIA RTX 6000 Ada Generation', 49140, '6000-ada-48g'],
    ['Tesla V100-SXM2-32GB', 32768, 'v100-32g'],
  ])('%s with %i MiB is a %s', (name, mib, expected) => expect(gpuClassOf(name, mib)).toBe(expected));

  test('a lost card is reported, and the others are still read, with their faults and processes', async () => {
    const { gpus, problems } = await host(
      {
        gpus: [
          columns,
          '0, GPU-a, NVIDIA H100 80GB HBM3, 00000000:1B:00.0, 81559 MiB, 0x0000000000000045, 2',
          'Unable to determine the device handle for GPU0000:91:00.0: Unknown Error',
          '2, GPU-c, NVIDIA GB10, 0000000F:01:00.0, [N/A], [Not Supported], N/A\n',
        ].join('\n'),
        apps: 'gpu_uuid, pid, process_name, used_gpu_memory [MiB]\nGPU-a, 77, /opt/a, b/python, 512 MiB\n',
        log: '[1.0] NVRM: Xid (PCI:0000:1b:00): 13, pid=77\n[2.0] NVRM: Xid (0000:1b:00): 48, x\n[3.0] NVRM: Xid (PCI:0000:91:00): 79, x\n',
        'sys/bus/pci/devices/0000:1b:00.0/numa_node': '1\n',
        'sys/bus/pci/devices/000f:01:00.0/numa_node': '-1\n',
      },
      { gpu_classes: { 'h100-80g': 'fast' } },
    ).discover();
    expect(gpus).toMatchObject([
      {
        ...{ class: 'fast', numa_node: 1, throttled_by: ['power_cap', 'heat'], xids: [13, 48] },
        faults: ['uncorrected ECC errors: 2', 'Xid 48: a double-bit memory error'],
        processes: [{ pid: 77, name: '/opt/a, b/python', memory_mib: 512 }],
      },
      {
        index: 2,
        class: expect.stringMatching(/^gb10-[1-9]/),
        pci_address: '000f:01:00.0',
        numa_node: undefined,
        faults: [],
        processes: [],
      },
    ]);
    expect(problems).toEqual([
      expect.stringContaining('Unable to determine'),
      'the GPU at 0000:91:00.0 is not listed (Xid 79: it fell off the bus)',
    ]);
  });

  test('a driver is asked only for the fields that it has', async () => {
    const { path, discover } = host({ help: '"power.draw"\n"compute_capability_of_another_kind"\n' });
    await discover();
    expect(readFileSync(join(path, 'asked'), 'utf8')).toMatch(/,driver_version,power\.draw\n$/);
  });

  test('a missing nvidia-smi is no problem, and one that hangs is asked once and costs only the GPUs', async () => {
    expect(await host({}, { discovery: { nvidia_smi: '/absent/nvidia-smi' } }).discover()).toMatchObject({
      gpus: [],
      problems: [],
    });
    const hanging = {
      'nvidia-smi': '#!/bin/sh\necho >> "$0.runs"\nexec sleep 60\n',
      'sys/class/infiniband/mlx5_0/ports/1/state': '4: ACTIVE',
    };
    const { path, discover } = host(hanging, { discovery: { timeout: '2s' } });
    expect(await discover()).toMatchObject({
      gpus: [],
      ports: [{ active: true }],
      problems: [expect.stringContaining('no answer within 2 s')],
    });
    expect(readFileSync(join(path, 'nvidia-smi.runs'), 'utf8')).toBe('\n');
  });

  test('NVLink domains are what links join, directly or not, and an older driver names its adapters in the heading', () => {
    const matrix = [
      '\t\x1b[4mGPU0\tGPU1\tGPU2\tGPU3\tmlx5_0\tmlx5_1\tCPU Affinity\tNUMA Affinity\x1b[0m',
      'GPU0\t X \tNV2\tSYS\tSYS\tPIX\tSYS\t0-7\t0',
      'GPU1\tNV2\t X \tSYS\tNV1\tNODE\tNODE\t0-7\t0-1',
      'GPU2\tSYS\tSYS\t X \tPHB\tSYS\tPXB\t\t1',
      'GPU3\tSYS\tNV1\tPHB\t X \tSYS\tPHB\t8-15\t1',
      'mlx5_0\tPIX\tNODE\tSYS\tSYS\t X \tSYS',
    ];
    expect([...readTopology(matrix.join('\n')).values()]).toEqual([
      { nvlinkDomain: 0, numaNode: 0, nearestHcas: ['mlx5_0'] },
      { nvlinkDomain: 0, numaNode: undefined, nearestHcas: ['mlx5_0', 'mlx5_1'] },
      { nvlinkDomain: 2, numaNode: undefined, nearestHcas: ['mlx5_1'] },
      { nvlinkDomain: 0, numaNode: 1, nearestHcas: ['mlx5_1'] },
    ]);
  });
});

describe('fabrics', () => {
  const port = (name: string, prefix: string, layer = 'InfiniBand', state = '4: ACTIVE') =>
    Object.entries({
      link_layer: layer,
      state,
      rate: '2.5 Gb/sec (1X SDR)',
      lid: '0x1a',
      'gids/0': `${prefix}:0002:c903:0001:0001`,
    }).map(([file, text]) => [`sys/class/infiniband/${name.replace(':', '/ports/')}/${file}`, `${text}\n`]);

  test('come from a label, else the GID prefix, else are unknown, and a host may have several', async () => {
    const [usual, own] = ['fe80:0000:0000:0000', 'fec0:0000:0000:000b'];
    const files = [
      port('mlx5_1:1', own),
      port('mlx5_1:2', own),
      port('mlx5_2:1', own, 'InfiniBand', '1: DOWN'),
      port('mlx5_10:1', usual),
      port('mlx5_bond_0:1', own, 'Ethernet'),
    ];
    const fabrics = [
      { name: 'a', hcas: ['mlx5_1', 'mlx_2'] },
      { name: 'b', gid_prefix: 'FEC0:0:0:B' },
      { name: 'c', hcas: ['mlx5_1:2'] },
    ];
    const { ports, problems } = await host(Object.fromEntries(files.flat()), { fabrics }).discover();
    expect(ports.map(({ hca, fabric, active }) => `${hca} ${fabric} ${active}`)).toEqual([
      ...['mlx5_1 a true', 'mlx5_1 c true', 'mlx5_2 b false', 'mlx5_10 unknown true', 'mlx5_bond_0 undefined true'],
    ]);
    expect(ports[0]).toMatchObject({ rate_gbps: 2.5, lid: 26 });
    expect(problems).toEqual(['the fabric `a` lists `mlx_2`, which this host lacks; did you mean `mlx5_2`?']);
  });

  test.each([
    [[{ name: 'a', gid_prefix: 'fe80:0:0:0' }], "not OpenSM's default"],
    [
      [
        { name: 'a', hcas: ['x'] },
        { name: 'b', hcas: ['x'] },
      ],
      'has `x`, as a fabric above does',
    ],
    [[{ name: 'a' }], 'needs `hcas` or a `gid_prefix`'],
  ])('%j is refused', (fabrics, message) => expect(host({}, { fabrics }).discover()).rejects.toThrow(message));
});

test("the host's sensors come in their units, and one that cannot be read is left out", async () => {
  const files = {
    name: 'k10temp',
    temp1_input: '61250',
    temp1_label: 'Tctl',
    temp2_input: '',
    power1_average: '412000000',
    in0_input: '12000',
  };
  const found = await host(
    Object.fromEntries(Object.entries(files).map(([name, text]) => [`sys/class/hwmon/hwmon0/${name}`, text])),
  ).discover();
  expect(found.host.sensors).toEqual([
    { chip: 'k10temp', label: 'power1', unit: 'watts', value: 412 },
    { chip: 'k10temp', label: 'Tctl', unit: 'celsius', value: 61.25 },
  ]);
});

const referenceData = process.env.LLMGW_REFERENCE_DATA;

describe.runIf(referenceData)('captures from real machines', () => {
  const capture = (name: string) => readFileSync(join(referenceData, 'captures', name), 'utf8');

  test.each([
    [
      'h100-80gb-hbm3__590.48.01',
      {
        class: 'h100-80g',
        compute_capability: '9.0',
        mig: false,
        memory_used_mib: 19818,
        power_w: 631.95,
        temperature_c: 59,
      },
    ],
    [
      'h100-mig__590.48.01',
      { class: 'h100-80g', mig: true, numa_node: 0, pci_address: '0000:00:09.0', power_limit_w: 700 },
    ],
    ['l40s__595.80', { class: 'l40s-45g', compute_capability: '8.9', mig: false, driver_version: '595.80' }],
  ])('%s under load', async (name, expected) => {
    const text = capture(`nvidia-smi-captures/${name}.txt`);
    const section = (title: string) => text.slice(text.indexOf(`# ${title}`)).split(/^#{80}\n/m)[1];
    const files = {
      help: section('capabilities :: help-query-gpu'),
      topo: section('capabilities :: topo'),
      gpus: section('load :: query-gpu'),
      apps: section('load :: query-compute-apps'),
    };
    const { gpus, problems } = await host(files).discover();
    expect([gpus, problems]).toMatchObject([[{ ...expected, nvlink_domain: 0, faults: [], throttled_by: [] }], []]);
    expect(gpus[0].processes[0]).toEqual({
      pid: expect.any(Number),
      name: expect.stringMatching(/memhog|ffmpeg/),
      memory_mib: expect.any(Number),
    });
  });

  test.each([
    ['8gpu-nv18-spaces', '00000000', '00001111', []],
    ['8gpu-pcie-tabs', '01234567', '00001111', []],
    ['2gpu-pcie-2nic-spaces', '01', '00', ['mlx5_0', 'mlx5_1']],
  ])('the topology %s', (name, domains, numaNodes, nearestHcas) => {
    const places = [...readTopology(capture(`topo/${name}.txt`)).values()];
    expect([
      places.map((one) => one.nvlinkDomain).join(''),
      places.map((one) => one.numaNode).join(''),
      places[0].nearestHcas,
    ]).toEqual([domains, numaNodes, nearestHcas]);
  });

  test.each([
    ['h100-node', [...[0, 1, 4, 5, 6, 7, 8, 9].map((n) => `mlx5_${n}:1 400 unknown`), 'mlx5_bond_0:1 200 undefined']],
    ['procfs-mixed', ['hfi1_0:1 100 unknown', 'mlx4_0:1 40 unknown', 'mlx4_0:2 40 unknown', 'mlx5_0:1 25 unknown']],
  ])('the ports of %s', async (name, expected) => {
    const { path, discover } = host({});
    mkdirSync(join(path, 'sys/class'), { recursive: true });
    symlinkSync(join(referenceData, 'captures/infiniband', name), join(path, 'sys/class/infiniband'));
    const active = (await discover()).ports.filter((port) => port.active);
    expect(active.map(({ hca, port, rate_gbps, fabric }) => `${hca}:${port} ${rate_gbps} ${fabric}`)).toEqual(expected);
  });
});
