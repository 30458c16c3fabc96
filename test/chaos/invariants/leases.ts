import { levelsOf, withKey } from '../../harness/admin.js';
import type { Load } from '../load.js';
import type { Part } from '../rig/part.js';
import type { Rig } from '../rig/rig.js';
import { unless } from '../wait.js';

const gauges = ['llmgw_endpoint_inflight', 'llmgw_admission_queue_depth', 'llmgw_open_requests'];

/** What pickers and engines still hold, although no client has a request open. */
export async function leakedLeases(rig: Rig): Promise<string[]> {
  const ofPicker = async (picker: Part) => {
    const metric = await picker.metrics();
    return gauges.flatMap((name) => unless(metric(name) === 0, `${picker.name} has ${name} ${metric(name)}`));
  };
  const ofEngine = async ({ id, url }) => {
    const { running, waiting } = await (await fetch(`${url}/sim/stats`)).json();
    return unless(running + waiting === 0, `${id} still works on ${running + waiting} requests`);
  };
  const { replicas } = await rig.fleet();
  return (await Promise.all([...rig.pickers.map(ofPicker), ...replicas.map(ofEngine)])).flat();
}

/** The same for Redis, where those of a dead picker take 30 s to lapse. */
export async function leakedReservations(rig: Rig, loads: readonly Load[]): Promise<string[]> {
  const [url] = Object.values(rig.gateways);
  const complaints: string[] = [];
  // Asking is also what makes Redis drop those that have lapsed.
  for (const { id, key } of loads.map(({ keys }) => keys.concurrency)) {
    const levels = await levelsOf({ url }, { sending: withKey(key) });
    const { used } = levels[0].concurrency;
    complaints.push(...unless(used === 0, `the key ${id} has ${used} requests running`));
  }
  const holds = rig.askRedis('keys', 'llmgw:*:holds');
  return [...complaints, ...unless(holds === '', `Redis has reservations in ${holds}`)];
}
