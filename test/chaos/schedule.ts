import { randomInt } from 'node:crypto';
import { Dice } from './dice.js';
import { controlFaults } from './faults/control.js';
import { envoyFaults } from './faults/envoys.js';
import { nodeFaults } from './faults/nodes.js';
import { pickerFaults } from './faults/pickers.js';
import { storeFaults } from './faults/stores.js';

export const faults = { ...pickerFaults, ...controlFaults, ...nodeFaults, ...storeFaults, ...envoyFaults };

/** One for each kind of victim, with kills, freezes and partitions among them. */
const shortPass = [
  'picker-frozen',
  'coordinator-killed',
  'leader-frozen',
  'agent-partitioned',
  'engine-killed',
  'redis-frozen',
  'postgres-killed',
  'envoy-killed',
  'spool-full',
];

const { LLMGW_CHAOS_SEED, LLMGW_CHAOS_SHORT, LLMGW_CHAOS_ROUNDS } = process.env;

export const isShort = LLMGW_CHAOS_SHORT === '1';
export const seed = LLMGW_CHAOS_SEED || (isShort ? '1' : `${randomInt(1e6)}`);

const rounds = Number(LLMGW_CHAOS_ROUNDS || 1);
if (!Number.isInteger(rounds) || rounds < 1 || rounds > 100) {
  throw new Error(`LLMGW_CHAOS_ROUNDS is ${LLMGW_CHAOS_ROUNDS}; give a whole number from 1 to 100`);
}

/** Every fault once in each round, in the seed's order. */
export const episodes = Array.from({ length: rounds }, (_, round) => {
  const dice = new Dice(seed).for(round);
  return dice
    .shuffled(isShort ? shortPass : Object.keys(faults))
    .map((name) => ({ name, fault: faults[name], dice: dice.for(name) }));
}).flat();
