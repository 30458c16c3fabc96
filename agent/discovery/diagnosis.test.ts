import { expect, test } from 'vitest';
import { diagnoseHardware } from './diagnosis.js';

function findings({ gpu = {}, port = {}, problems = [], lockableBytes = Infinity }) {
  const gpus = [{ index: 0, class: 'h100-80g', driver_version: '570.1', faults: [], throttled_by: [], ...gpu }];
  const ports = [{ hca: 'mlx5_0', port: 1, fabric: 'ib-a', active: true, ...port }];
  return diagnoseHardware({ gpus, ports, problems }, lockableBytes).map(
    ({ result, subject, detail }) => `${result} ${subject}: ${detail}`,
  );
}

test('a server that is well says what it has', () => {
  expect(findings({})).toEqual(['ok gpus: 1 × h100-80g', 'ok driver: 570.1', 'ok fabric ib-a: active: mlx5_0:1']);
});

test('a card at its power cap is well', () => {
  expect(findings({ gpu: { throttled_by: ['power_cap'] } })).toEqual(findings({}));
});

test.for([
  [{ gpu: { driver_version: '470.256.02' } }, 'error driver: 470.256.02 is too old for CUDA 12'],
  [{ gpu: { faults: ['Xid 79'] } }, 'error gpu 0: Xid 79'],
  [{ gpu: { mig: true } }, 'warning gpu 0: it is in MIG mode, and gets no replica'],
  [{ gpu: { throttled_by: ['hw_slowdown'] } }, 'warning gpu 0: it is throttled by hw_slowdown'],
  [{ gpu: { throttled_by: ['power_cap', 'heat'] } }, 'warning gpu 0: it is throttled by heat'],
  [{ port: { active: false } }, 'warning fabric ib-a: down: mlx5_0:1'],
  [{ port: { fabric: 'unknown' } }, 'warning fabric unknown: no label names mlx5_0:1'],
  [{ lockableBytes: 65_536 }, 'warning locked memory: engines may lock 64 KiB, too little for RDMA'],
  [{ problems: ['dmesg failed; run as root'] }, 'warning discovery: dmesg failed'],
] as const)('%j is the one finding', ([server, finding]) => {
  expect(findings(server).filter((line) => !line.startsWith('ok'))).toEqual([finding]);
});
