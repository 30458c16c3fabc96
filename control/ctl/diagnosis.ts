import { diagnoseOffset } from '../../common/doctor/clocks.js';
import { type Diagnosis, failure, failureFrom, fine, warning } from '../../common/doctor/diagnosis.js';
import { unknownFabric } from '../../common/fleet/names.js';
import { groupBy } from '../../common/group-by.js';
import type { Reply } from '../api/replies.js';
import { foreignStoreFix } from '../election/lineage.js';
import { holdNotes } from '../reconcile/hold.js';
import type { Standing } from './leader-watch.js';

type Node = Reply<'node'>;

const upgrade = 'install the same release on every host, and restart it';

/** One control may be listed under two names, but a database has only one leader with a lease. */
export function diagnoseControls(controls: readonly { url: string; standing: Standing }[]): Diagnosis[] {
  const found = controls.map(({ url, standing }) => diagnoseStanding(url, standing));
  const epochs = new Set(controls.flatMap(({ standing }) => (standing.role === 'leader' ? standing.epoch : [])));
  if (epochs.size < 2) return found;
  const detail = `${epochs.size} lead at once, so their databases differ; each has only its own store's pickers and agents`;
  return [...found, failure('controls', detail, 'stop the one with the wrong `store.url`')];
}

function diagnoseStanding(url: string, standing: Standing): Diagnosis {
  const subject = `control ${new URL(url).host}`;
  switch (standing.role) {
    case 'away':
      return failure(subject, `it gives no answer (${standing.cause})`, 'run `llmgw doctor control` on its host');
    case 'leader_without_lease':
      return failure(subject, 'it cannot renew its lease, so it changes nothing', 'bring its database back');
    default:
      return fine(subject, standing.role);
  }
}

/** What is well takes one line for each kind of thing, however large the fleet. */
export function diagnoseCluster(status: Reply<'status'>, { frozen, nodes, models }: Reply<'overview'>): Diagnosis[] {
  const orFine = (found: Diagnosis[], subject: string, count: number, state: string): Diagnosis[] =>
    found.length > 0 || count === 0 ? found : [fine(subject, `${count} ${state}`)];
  const present = nodes.filter(({ state }) => state !== 'lost' && state !== 'unreachable');
  const ofNodes = [
    ...nodes.flatMap((node) => (present.includes(node) ? [...diagnoseNode(node, status.release)] : isAway(node))),
    ...diagnoseDrivers(present),
    ...diagnoseRates(present),
  ];
  return [
    ...(frozen
      ? [failureFrom('placement', `frozen: ${holdNotes[frozen]}`, 'it goes on by itself when that ends')]
      : []),
    ...diagnoseLeadership(status),
    ...orFine([...diagnosePickers(status)], 'pickers', status.pickers.length, 'connected'),
    ...orFine(ofNodes, 'nodes', nodes.length, 'reporting'),
    ...orFine(models.flatMap(diagnoseModel), 'models', models.length, 'as configured'),
  ];
}

function* diagnoseLeadership({ foreign_stores, standbys, release }: Reply<'status'>): Iterable<Diagnosis> {
  for (const id of foreign_stores)
    yield failure('store', `the pickers or agents of ${id} are refused`, foreignStoreFix(id));
  for (const { id, release: own, differs_in } of standbys) {
    if (own !== release) yield warning(`standby ${id}`, `it runs ${own}, and the leader ${release}`, upgrade);
    if (differs_in.length > 0)
      yield warning(
        `standby ${id}`,
        `its config differs in ${differs_in.join(', ')}`,
        'give every control the same file',
      );
  }
}

function* diagnosePickers({ pickers, missing_pickers, release }: Reply<'status'>): Iterable<Diagnosis> {
  const look = 'run `llmgw doctor picker` on its host';
  if (pickers.length === 0) yield failure('pickers', 'none is connected to control', `start one, or ${look}`);
  for (const id of missing_pickers) yield warning(`picker ${id}`, 'it went without a goodbye', look);
  for (const { id, release: own } of pickers)
    if (own !== release) yield warning(`picker ${id}`, `it runs ${own}, and control ${release}`, upgrade);
}

function isAway({ id, state, cordoned }: Node): Diagnosis {
  const fix = `run \`llmgw doctor agent\` on it, or \`llmgw-ctl nodes remove ${id}\` if it is gone for good`;
  return (cordoned ? warning : failure)(`node ${id}`, `it is ${state}`, fix);
}

function* diagnoseNode(node: Node, release: string): Iterable<Diagnosis> {
  const [subject, look] = [`node ${node.id}`, 'run `llmgw doctor agent` on it'];
  if (node.cordoned) yield warning(subject, `it is ${node.state}`, `when it is fit, \`llmgw-ctl uncordon ${node.id}\``);
  if (node.release !== null && node.release !== release)
    yield warning(subject, `it runs ${node.release}, and control ${release}`, upgrade);
  yield* diagnoseOffset(subject, node.clock_offset_ms ?? 0, "control's");
  for (const problem of node.problems) yield warning(subject, problem, look);
  for (const [why, gpus] of groupBy(node.gpus, ({ unusable }) => unusable))
    if (why !== null) yield warning(subject, `GPU ${gpus.map(({ index }) => index).join(', ')}: ${why}`, look);
  for (const { name, fabric, active } of node.ports) {
    if (fabric === unknownFabric)
      yield warning(subject, `no fabric's label names ${name}`, "list it under `fabrics` in the agent's config");
    else if (fabric !== null && !active)
      yield warning(subject, `${name} is down on ${fabric}`, 'check its cable, and that a subnet manager runs');
  }
}

/** Nodes with one class of GPU share replicas and engine builds, so a fault on only some is often the driver. */
function* diagnoseDrivers(nodes: readonly Node[]): Iterable<Diagnosis> {
  const gpus = nodes.flatMap(({ id, gpus }) => gpus.flatMap((gpu) => (gpu.driver ? { id, ...gpu } : [])));
  for (const [gpuClass, alike] of groupBy(gpus, (gpu) => gpu.class)) {
    const [usual, ...others] = [...groupBy(alike, ({ driver }) => driver)].sort(([, a], [, b]) => b.length - a.length);
    for (const [driver, odd] of others) {
      const detail = `${String(driver)} on ${[...new Set(odd.map(({ id }) => id))].join(', ')}, and ${String(usual?.[0])} on most`;
      yield warning(`drivers of ${gpuClass}`, detail, 'drain the odd nodes, and give them the same driver');
    }
  }
}

/** A link that has trained low slows every replica that spans it. Nodes of another class may have other adapters. */
function* diagnoseRates(nodes: readonly Node[]): Iterable<Diagnosis> {
  const ports = nodes.flatMap(({ id, gpus, ports }) =>
    ports.flatMap((port) => (port.active && port.fabric ? { id, gpuClass: gpus[0]?.class, ...port } : [])),
  );
  for (const [, alike] of groupBy(ports, ({ fabric, gpuClass }) => JSON.stringify([fabric, gpuClass]))) {
    const best = Math.max(...alike.map(({ rate_gbps }) => rate_gbps));
    for (const { id, name, rate_gbps } of alike.filter((port) => port.rate_gbps < best))
      yield warning(
        `node ${id}`,
        `${name} runs at ${rate_gbps} Gb/s, and its like at ${best}`,
        'reseat or replace its cable',
      );
  }
}

function diagnoseModel({ name, state, ready, wanted, note }: Reply<'model'>): Diagnosis[] {
  if (state === 'complete') return [];
  const fixes = {
    progressing: `follow it with \`llmgw-ctl rollout status ${name}\``,
    blocked: `see \`llmgw-ctl explain-placement ${name}\``,
    failing: "read a failed replica's log, with `llmgw-ctl logs`",
    on_hold: 'see to placement first',
  };
  const detail = `${state.replace('_', ' ')}, with ${ready} of ${wanted} replicas ready${note ? `: ${note}` : ''}`;
  return [(ready === 0 && state !== 'progressing' ? failure : warning)(`model ${name}`, detail, fixes[state])];
}
