import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { sum } from '../../../common/sum.js';
import { Command } from '../../harness/command.js';
import type { Call } from '../client.js';
import type { Part } from '../rig/part.js';
import type { Rig } from '../rig/rig.js';
import { healthyPickersOf } from '../rig/wholeness.js';
import { waitUntil } from '../wait.js';
import type { Fault, Scene } from './fault.js';
import { killEngine } from './nodes.js';

export const hadNoPicker = ({ status, cause }: Call): boolean => status === 503 && cause === 'no_picker';

const coordinator = ({ rig }: Scene) => waitUntil('the pickers agree', () => rig.coordinator('busy'));

async function follower(scene: Scene): Promise<Part> {
  const spared = await coordinator(scene);
  return scene.dice.pick(scene.rig.pickers.filter((picker) => picker !== spared));
}

async function peersGoOnWithout(rig: Rig, victim: Part): Promise<void> {
  const others = rig.pickers.filter((picker) => picker !== victim);
  await waitUntil(`the other pickers go on without ${victim.name}`, async () => {
    const seen = await Promise.all(others.map((picker) => picker.metric('llmgw_peers')));
    return seen.every((count) => count === others.length) && (await rig.coordinator('busy', others));
  });
}

async function envoysHave(rig: Rig, pickers: number): Promise<void> {
  await waitUntil(`each Envoy has ${pickers} healthy pickers`, async () =>
    (await Promise.all(rig.envoys.map(healthyPickersOf))).every((count) => count === pickers),
  );
}

/** Only what the victim had not yet decided may fail. No stream breaks. */
function loses(choose: (scene: Scene) => Promise<Part>, strike: (victim: Part, rig: Rig) => unknown): Fault {
  return async (scene) => {
    const { rig } = scene;
    const victim = await choose(scene);
    await strike(victim, rig);
    await envoysHave(rig, rig.pickers.length - 1);
    await peersGoOnWithout(rig, victim);
    return { mayFail: hadNoPicker, mayKeepEstimate: () => true };
  };
}

const kill = (victim: Part) => victim.stop('SIGKILL');
const freeze = (victim: Part, rig: Rig) => rig.freeze(victim.pid);

/**
 * The kernel then refuses any write that would take a file past this size, with EFBIG where a full disk gives ENOSPC, and after
 * writing the part that fits. Unlike a mount, it needs no privilege.
 */
async function limitFileSize({ pid }: Part, bytes: number | 'unlimited'): Promise<void> {
  const prlimit = new Command('prlimit', ['--pid', `${pid}`, `--fsize=${bytes}:`]);
  expect(await prlimit.exited, prlimit.stderr).toBe(0);
}

export const pickerFaults: Record<string, Fault> = {
  'picker-killed': loses(follower, kill),
  'picker-frozen': loses(follower, freeze),
  'coordinator-killed': loses(coordinator, kill),
  'coordinator-frozen': loses(coordinator, freeze),

  // From everything. Envoy may find it again before it has found Redis, and it then admits its share of each limit.
  async 'picker-partitioned'(scene) {
    const damage = await loses(follower, (victim, rig) => rig.network.cut(victim.name))(scene);
    return { ...damage, limitGrants: 1 + 1 / scene.rig.pickers.length };
  },

  // From its peers only. Envoy still sends it requests, so the model has a coordinator on each side.
  async 'coordinator-partitioned'(scene) {
    const victim = await coordinator(scene);
    scene.rig.network.cut(victim.name, 'picker');
    await peersGoOnWithout(scene.rig, victim);
    return {};
  },

  // The Envoys must learn of the new engine, whichever picker they were asking.
  async 'picker-cut-from-control'(scene) {
    const { rig } = scene;
    const victim = await coordinator(scene);
    rig.network.cut(victim.name, 'control');
    await envoysHave(rig, rig.pickers.length - 1);
    await peersGoOnWithout(rig, victim);
    const { replicas } = await rig.fleet();
    const damage = await killEngine(scene, replicas);
    const isFresh = (call: Call) => call.ending === 'served' && !replicas.some(({ id }) => id === call.replica);
    await waitUntil('each Envoy reaches the new engine', () =>
      rig.envoys.every(({ name }) => scene.load.calls.some((call) => call.order.envoy === name && isFresh(call))),
    );
    return damage;
  },

  async 'pickers-restarted'({ rig, load, dice }) {
    for (const picker of dice.shuffled(rig.pickers)) {
      expect(await picker.stop('SIGTERM'), `the exit code of ${picker.name}`).toBe(0);
      await picker.start();
      await envoysHave(rig, rig.pickers.length);
      await load.serves(dice.between(1, 5));
    }
    return {};
  },

  // Control is out of reach too, or the spool would be emptied before much had gathered in it.
  async 'spool-full'({ rig, dice }) {
    const victim = dice.pick(rig.pickers);
    const folder = join(rig.folder.path, victim.name, 'spool');
    const bytesOnDisk = () => sum(readdirSync(folder).map((file) => statSync(join(folder, file)).size));
    for (const { name } of rig.pickers) rig.network.cut(name, 'control');
    await limitFileSize(victim, dice.between(0, 2000));
    try {
      await waitUntil(
        'records wait in memory',
        async () => (await victim.metric('llmgw_usage_spool_bytes')) - bytesOnDisk() > 10_000,
      );
      rig.network.heal();
      await waitUntil(
        'they reach control from there',
        async () => (await victim.metric('llmgw_usage_spool_bytes')) < 5000,
      );
    } finally {
      await limitFileSize(victim, 'unlimited');
    }
    expect(await victim.metric('llmgw_usage_dropped_total')).toBe(0);
    return {};
  },
};
