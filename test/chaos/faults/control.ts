import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { query } from '../../harness/postgres.js';
import type { Part } from '../rig/part.js';
import type { Rig } from '../rig/rig.js';
import { waitUntil } from '../wait.js';
import type { Fault } from './fault.js';
import { killEngine } from './nodes.js';

/** Returns the new leader, once the agents and the pickers have followed it. */
async function succession(rig: Rig, deposed: Part): Promise<Part> {
  const [heir] = rig.controls.filter((control) => control !== deposed);
  await waitUntil(`${heir.name} leads, and all follow it`, async () => {
    await rig.leader([heir]);
    const metric = await heir.metrics();
    return (
      metric('llmgw_agent_connected') === rig.agents.length && metric('llmgw_control_pickers') === rig.pickers.length
    );
  });
  return heir;
}

/** The request lies in the old leader's socket when it comes back, before it can have heard of its successor. */
async function expectFenced(rig: Rig, deposed: Part): Promise<void> {
  const name = randomUUID();
  const sending = (await rig.admin(deposed)).send('POST', '/keys', { name }).catch(() => Response.error());
  // A round trip elsewhere gives the request time to get there.
  await rig.pickers[0].get('/healthz');
  rig.thaw();
  rig.network.heal();
  expect((await sending).ok, 'the old leader accepted a change').toBe(false);
  expect(await query(rig.databaseUrl, `select id from scopes where name = '${name}'`)).toEqual([]);
}

function deposes(strike: (leader: Part, rig: Rig) => unknown): Fault {
  return async ({ rig, load, dice }) => {
    const leader = await rig.leader();
    await strike(leader, rig);
    await succession(rig, leader);
    await load.serves(dice.between(1, 10));
    await expectFenced(rig, leader);
    return {};
  };
}

export const controlFaults: Record<string, Fault> = {
  'leader-killed': deposes((leader) => leader.stop('SIGKILL')),
  'leader-frozen': deposes((leader, rig) => rig.freeze(leader.pid)),
  'leader-partitioned': deposes((leader, rig) => rig.network.cut(leader.name)),
  // Agents and pickers still reach it, and must leave it all the same.
  'leader-cut-from-postgres': deposes((leader, rig) => rig.network.cut(leader.name, 'postgres')),

  // Both leaders learn of the dead engine, and only one may replace it.
  async 'leader-frozen-engine-killed'(scene) {
    const { rig } = scene;
    const [leader, { replicas }] = [await rig.leader(), await rig.fleet()];
    const starts = rig.journal.read('started').length;
    rig.freeze(leader.pid);
    const damage = await killEngine(scene, replicas);
    await succession(rig, leader);
    await waitUntil('another engine has started', () => rig.journal.read('started').length > starts);
    await expectFenced(rig, leader);
    return damage;
  },
};
