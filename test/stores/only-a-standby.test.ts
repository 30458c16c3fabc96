// Each part is given the address of a standby, and not the leader's.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parseAddress } from '../../common/address.js';
import { diagnoseControls } from '../../common/doctor/links.js';
import { generateJoinToken } from '../../common/pki/join-token.js';
import { ByHand } from '../harness/by-hand.js';
import { simModel } from '../harness/cluster.js';
import { Command } from '../harness/command.js';
import { forThisTest } from '../harness/lifetime.js';
import { Postgres } from '../harness/postgres.js';

let postgres: Postgres, stack: ByHand;
beforeAll(async () => {
  postgres = await Postgres.start();
  stack = await ByHand.prepare({ models: [simModel('m', 0)], store: { url: await postgres.createDatabase() } }, 1, 2);
  await stack.startControl(0);
  await stack.startControl(1);
});
afterAll(async () => {
  await stack?.stop();
  await postgres?.stop();
});

function startAgent(folder: string, ...flags: string[]): Promise<Command> {
  const where = ['--server', stack.controls[1].agents, '--work-dir', stack.dataDirOf(folder)];
  return forThisTest(Command.llmgw('llmgw-agent', [...where, ...flags]));
}

test("an agent says that it may be a standby, and asks for every control's address", async () => {
  const agent = await startAgent('agent');
  await expect.poll(() => agent.stderr).toMatch(/standby.*every control.*--server.*no link to control/);
});

test('so does one that is joining', async () => {
  const token = generateJoinToken({ nodeId: 'new', fingerprint: 'A'.repeat(43) });
  const agent = await startAgent('joining', '--join-token', token);
  await agent.exited;
  expect(agent.stderr).toMatch(/cannot reach control.*every control.*standby/);
});

test('so does its doctor', async () => {
  const addresses = [parseAddress(stack.controls[1].agents)];
  const found = await diagnoseControls({ setting: 'server', addresses, tls: undefined });
  expect(found).toMatchObject([{ fix: expect.stringMatching(/standby.*every control.*`server`/) }]);
});

test('so does a picker', async () => {
  await stack.startPicker(0, ['--control', stack.controls[1].listen]);
  await expect
    .poll(() => stack.running.get('picker-0')?.stderr, { timeout: 40_000 })
    .toMatch(/standby.*every control.*picker\.control.*control cannot be reached/);
});
