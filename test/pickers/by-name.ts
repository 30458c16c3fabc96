// Pickers that are run by hand, without control, and with a DNS that the test writes.
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { freeAddress } from '../../deploy/local/ports.js';
import { Command, scratchFolder } from '../harness/command.js';
import { sumOfSeries } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { ScriptedEngine } from '../harness/scripted-engine.js';

/** The environment of a picker for which every name under `.test` has the addresses in this file. */
export const withNames = (file: string) => ({
  NODE_OPTIONS: `--import=${new URL('./names.js', import.meta.url)}`,
  LLMGW_TEST_ADDRESSES: file,
});

export async function chat(url: string): Promise<number> {
  const body = JSON.stringify({ model: 'm', messages: [] });
  return (await fetch(`${url}/v1/chat/completions`, { method: 'POST', body })).status;
}

export async function prepare() {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const engine = await forThisTest(ScriptedEngine.start());
  const write = (name: string, content: object): string => {
    writeFileSync(join(folder.path, 'draft'), JSON.stringify(content));
    renameSync(join(folder.path, 'draft'), join(folder.path, name));
    return join(folder.path, name);
  };
  const configure = (fields: object) =>
    write('llmgw.yaml', { auth: 'none', models: [{ name: 'm', endpoints: [{ url: engine.url }] }], ...fields });

  const startPicker = async (listen: string, env?: NodeJS.ProcessEnv) => {
    const metrics = `127.0.0.1:${(await freeAddress()).port}`;
    const flags = ['--config', join(folder.path, 'llmgw.yaml'), '--listen', listen, '--metrics-listen', metrics];
    const command = await forThisTest(Command.llmgw('llmgw-picker', flags, env));
    await command.until(() => command.stderr.includes('picker ready'));
    const scrape = async () => (await fetch(`http://${metrics}/metrics`)).text();
    const metric = async (name: string, labels?: Record<string, string>) => sumOfSeries(await scrape(), name, labels);
    return { command, scrape, metric };
  };
  type Picker = Awaited<ReturnType<typeof startPicker>>;
  const expectTeam = async (pickers: Picker[]) => {
    const each = (name: string) => Promise.all(pickers.map(({ metric }) => metric(name)));
    await expect.poll(() => each('llmgw_peers')).toEqual(pickers.map(() => pickers.length));
    await expect.poll(async () => (await each('llmgw_coordinator')).filter(Boolean)).toEqual([1]);
  };
  return { folder: folder.path, engine, write, configure, startPicker, expectTeam };
}
