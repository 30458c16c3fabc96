import { expect, test } from 'vitest';
import { diagnoseCluster, diagnoseControls } from './diagnosis.js';

const gpu = (changes = {}) => ({ index: 0, class: 'h100-80g', driver: '570.1', unusable: null, ...changes });
const port = (changes = {}) => ({ name: 'mlx5_0:1', fabric: 'ib-a', active: true, rate_gbps: 400, ...changes });
const node = (id, changes = {}) => ({
  ...{ id, state: 'ready', cordoned: false, release: '1.0', clock_offset_ms: -40, problems: [] },
  ...{ gpus: [gpu()], ports: [port()], ...changes },
});

const standby = { id: 'c2', release: '1.0', differs_in: [] };

function findings({ status = {}, fleet = {}, third = {} }) {
  const pickers = [{ id: 'p1', release: '1.0' }];
  const [nodes, models] = [[node('n1'), node('n2'), node('n3', third)], [{ name: 'm', state: 'complete' }]];
  return diagnoseCluster(
    { release: '1.0', pickers, missing_pickers: [], foreign_stores: [], standbys: [standby], ...status },
    { frozen: null, nodes, models, ...fleet },
  ).map(({ result, subject, detail }) => `${result} ${subject}: ${detail}`);
}

test('a cluster that is well takes three lines', () => {
  expect(findings({})).toEqual(['ok pickers: 1 connected', 'ok nodes: 3 reporting', 'ok models: 1 as configured']);
});

const blocked = { name: 'm', state: 'blocked', wanted: 2, note: 'no room' };

test.for([
  [{ status: { pickers: [] } }, 'error pickers: none is connected to control'],
  [{ status: { missing_pickers: ['p2'] } }, 'warning picker p2: it went without a goodbye'],
  [{ status: { pickers: [{ id: 'p1', release: '0.9' }] } }, 'warning picker p1: it runs 0.9, and control 1.0'],
  [{ status: { foreign_stores: ['store_1'] } }, 'error store: the pickers or agents of store_1 are refused'],
  [{ status: { standbys: [{ ...standby, release: '0.9' }] } }, 'warning standby c2: it runs 0.9, and the leader 1.0'],
  [
    { status: { standbys: [{ ...standby, differs_in: ['models'] }] } },
    'warning standby c2: its config differs in models',
  ],
  [{ fleet: { frozen: 'mass_loss' } }, 'error placement: frozen: too many nodes are silent'],
  [{ fleet: { models: [{ ...blocked, ready: 1 }] } }, 'warning model m: blocked, with 1 of 2 replicas ready: no room'],
  [{ fleet: { models: [{ ...blocked, ready: 0 }] } }, 'error model m: blocked, with 0 of 2 replicas ready: no room'],
  [{ third: { state: 'lost', ports: [port({ rate_gbps: 1 })] } }, 'error node n3: it is lost'],
  [{ third: { state: 'unreachable', cordoned: true } }, 'warning node n3: it is unreachable'],
  [{ third: { state: 'cordoned', cordoned: true } }, 'warning node n3: it is cordoned'],
  [{ third: { release: '0.9' } }, 'warning node n3: it runs 0.9, and control 1.0'],
  [{ third: { clock_offset_ms: -9000 } }, "warning node n3: its clock is 9 s behind control's"],
  [{ third: { problems: ['quarantined: Xid 79'] } }, 'warning node n3: quarantined: Xid 79'],
  [
    { third: { gpus: [0, 3].map((index) => gpu({ index, unusable: 'in MIG mode' })) } },
    'warning node n3: GPU 0, 3: in MIG mode',
  ],
  [{ third: { gpus: [gpu({ driver: '550.2' })] } }, 'warning drivers of h100-80g: 550.2 on n3, and 570.1 on most'],
  [{ third: { ports: [port({ active: false, rate_gbps: 10 })] } }, 'warning node n3: mlx5_0:1 is down on ib-a'],
  [{ third: { ports: [port({ fabric: 'unknown' })] } }, "warning node n3: no fabric's label names mlx5_0:1"],
  [{ third: { ports: [port({ rate_gbps: 100 })] } }, 'warning node n3: mlx5_0:1 runs at 100 Gb/s, and its like at 400'],
] as const)('%j is the one finding', ([cluster, finding]) => {
  expect(findings(cluster).filter((line) => !line.startsWith('ok'))).toEqual([finding]);
});

test('nodes of another class may have other drivers and slower ports, and Ethernet may be down', () => {
  const ports = [port({ rate_gbps: 200 }), port({ fabric: null, active: false })];
  expect(findings({ third: { gpus: [gpu({ class: 'a100-80g', driver: '550.2' })], ports } })).toEqual(findings({}));
});

test.for([
  [{ role: 'standby', epoch: 1 }, []],
  [{ role: 'leader', epoch: 1 }, []],
  [{ role: 'leader', epoch: 2 }, [expect.stringMatching(/^2 lead at once, so their databases differ/)]],
] as const)('beside a leader with epoch 1, %j gives the errors %j', ([standing, errors]) => {
  const found = diagnoseControls([
    { url: 'http://a.example', standing: { role: 'leader', epoch: 1 } },
    { url: 'http://b.example', standing },
  ]);
  expect(found.filter(({ result }) => result === 'error').map(({ detail }) => detail)).toEqual(errors);
});
