// Pickers find each other as Envoy finds them.
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { freeAddress } from '../../deploy/local/ports.js';
import { selfSigned } from '../harness/certificate.js';
import { Command } from '../harness/command.js';
import { forThisTest } from '../harness/lifetime.js';
import { succeeds } from '../harness/scripted-engine.js';
import { inParallel } from '../harness/streams.js';
import { startEnvoy } from '../harness/trio.js';
import { chat, prepare, withNames } from './by-name.js';

test('pickers and Envoy find each other by name over mTLS, and a picker joins when the list is edited', async () => {
  const { folder, configure, startPicker, expectTeam } = await prepare();
  // In lower case, the config would read it as 127.0.0.1, and nothing would be looked up.
  const host = 'LOCALHOST';
  const [ofClients, ofPickers] = [selfSigned(), selfSigned({ names: `DNS:${host}` })];
  const ports = await inParallel({ count: 3 }, async () => (await freeAddress()).port);
  const names = ports.map((port) => `${host}:${port}`);
  const tls = { ...ofClients, ca: ofPickers.cert };
  const picker = { tls: { ...ofPickers, ca: ofClients.cert }, peer_tls: tls };
  const elsewhere = { ca: 'on-another-host', cert: 'on-another-host', key: 'on-another-host' };

  configure({ picker, envoy: { pickers: names.slice(0, 2), tls: elsewhere } });
  const pickers = await Promise.all(ports.slice(0, 2).map((port) => startPicker(`127.0.0.1:${port}`)));
  await expectTeam(pickers);

  configure({ picker, envoy: { pickers: names, tls: elsewhere } });
  pickers.push(await startPicker(`127.0.0.1:${ports[2]}`));
  await expectTeam(pickers);

  const envoy = await startEnvoy(folder, { pickers: names, tls });
  await forThisTest(envoy.command);
  await expect
    .poll(async () => {
      expect(await chat(envoy.url)).toBe(200);
      return (await Promise.all(pickers.map(({ metric }) => metric('llmgw_cache_decision_total')))).every(Boolean);
    })
    .toBe(true);
});

test.each([
  { names: 'IP:127.0.0.1', trustsCallers: true, team: 2 },
  { names: 'DNS:elsewhere.test', trustsCallers: true, team: 1 },
  { names: 'IP:127.0.0.1', trustsCallers: false, team: 1 },
])(
  'pickers certified for $names (callers trusted: $trustsCallers) make a team of $team',
  async ({ names, trustsCallers, team }) => {
    const { configure, startPicker } = await prepare();
    const [ofClients, ofPickers] = [selfSigned(), selfSigned({ names })];
    const addresses = await inParallel({ count: 2 }, async () => `127.0.0.1:${(await freeAddress()).port}`);
    const tls = { ...ofClients, ca: ofPickers.cert };
    const ca = trustsCallers ? ofClients.cert : ofPickers.cert;
    configure({ picker: { tls: { ...ofPickers, ca } }, envoy: { pickers: addresses, tls } });
    await startPicker(addresses[0]);
    // It is ready only once it has tried the first.
    const second = await startPicker(addresses[1]);
    await expect.poll(() => second.metric('llmgw_peers')).toBe(team);
  },
);

test("a picker that lists only another reports the end of Envoy's certificate too", async () => {
  const { configure, startPicker } = await prepare();
  const pair = selfSigned();
  const tls = { ...pair, ca: pair.cert };
  const [listed, other] = await inParallel({ count: 2 }, async () => `127.0.0.1:${(await freeAddress()).port}`);
  configure({ picker: { tls }, envoy: { pickers: [listed], tls } });
  await startPicker(listed);
  await expect.poll((await startPicker(other)).scrape).toContain('setting="envoy.tls.cert"');
});

test("without `picker.peer_tls`, a picker that lacks Envoy's files says so, and does not start", async () => {
  const { configure, startPicker } = await prepare();
  const pair = selfSigned();
  const envoy = { pickers: ['127.0.0.1:1', '127.0.0.1:2'], tls: { ca: 'absent', cert: 'absent', key: 'absent' } };
  configure({ picker: { tls: { ...pair, ca: pair.cert } }, envoy });
  await expect(startPicker('127.0.0.1:1')).rejects.toThrow(/`envoy.tls` needs PEM files.*`picker.peer_tls`/);
});

test("pickers join and leave as a name's addresses change, and keep the last ones while it has none", async () => {
  const { write, configure, startPicker, expectTeam } = await prepare();
  const { port } = await freeAddress();
  const hosts = ['127.0.0.1', '127.0.0.2', '127.0.0.3'];
  const env = withNames(write('addresses.json', hosts.slice(0, 2)));
  configure({ envoy: { pickers: [`pickers.test:${port}`] } });
  const pickers = await Promise.all(hosts.slice(0, 2).map((host) => startPicker(`${host}:${port}`, env)));
  await expectTeam(pickers);

  write('addresses.json', hosts);
  pickers.push(await startPicker(`${hosts[2]}:${port}`, env));
  await expectTeam(pickers);

  write('addresses.json', []);
  await Promise.all(pickers.map(({ command }) => command.until(() => command.stderr.includes('has no address'))));
  await expectTeam(pickers);

  write('addresses.json', hosts.slice(1));
  await expectTeam(pickers.slice(1));
});

test('a picker that stops keeps its queue, though it has yet to look up the successor that has called it', async () => {
  const { folder, engine, write, configure, startPicker } = await prepare();
  const { port } = await freeAddress();
  const hosts = ['127.0.0.1', '127.0.0.2'];
  const held = [];
  engine.metrics = undefined;
  engine.script = (...given) => held.push(() => succeeds(...given));
  configure({
    envoy: { pickers: [`pickers.test:${port}`] },
    router: { admission: { target_waiting_per_replica: 0.5 } },
    models: [{ name: 'm', endpoints: [{ url: engine.url, max_concurrency: 1 }] }],
  });
  const old = await startPicker(`${hosts[0]}:${port}`, withNames(write('stale.json', hosts.slice(0, 1))));
  const envoy = await startEnvoy(folder, { pickers: [`${hosts[0]}:${port}`] });
  await forThisTest(envoy.command);
  const replies = [chat(envoy.url), chat(envoy.url)];
  await expect.poll(() => old.metric('llmgw_admission_queue_depth')).toBe(1);
  await startPicker(`${hosts[1]}:${port}`, withNames(write('fresh.json', hosts)));

  process.kill(old.command.pid, 'SIGTERM');
  await expect.poll(() => old.command.stderr).toContain('finishing the requests in progress');
  engine.reset();
  held[0]();
  expect(await Promise.all(replies)).toEqual([200, 200]);
});

test("once one name stands for several pickers, they report the end of Envoy's certificate, which they call with", async () => {
  const { write, configure, startPicker, expectTeam } = await prepare();
  const { port } = await freeAddress();
  const pair = selfSigned({ names: 'DNS:pickers.test' });
  const tls = { ...pair, ca: pair.cert };
  const env = withNames(write('addresses.json', ['127.0.0.1']));
  configure({ picker: { tls }, envoy: { pickers: [`pickers.test:${port}`], tls } });
  const first = await startPicker(`127.0.0.1:${port}`, env);
  const endOf = (setting: string) => first.metric('llmgw_tls_expiry_timestamp_seconds', { setting });
  expect(await first.scrape()).not.toContain('setting="envoy.tls');

  write('addresses.json', ['127.0.0.1', '127.0.0.2']);
  await expectTeam([first, await startPicker(`127.0.0.2:${port}`, env)]);
  expect(await endOf('envoy.tls.cert')).toBe(Date.parse(new X509Certificate(readFileSync(pair.cert)).validTo) / 1000);
});

test('`llmgw up` refuses several pickers without Redis', async () => {
  const { folder, configure } = await prepare();
  const up = Command.llmgw('llmgw', ['up', '--pickers', '3', '--config', configure({}), '--data-dir', folder]);
  expect([await up.exited, up.stderr]).toEqual([1, expect.stringContaining('add --redis URL')]);
});
