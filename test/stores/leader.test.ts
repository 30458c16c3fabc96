// Two controls on real PostgreSQL and Redis, with real agents, pickers and Envoy.
import { rmSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Admin, verdictOf } from '../harness/admin.js';
import { ByHand } from '../harness/by-hand.js';
import { enginesUnder, simModel, Traffic } from '../harness/cluster.js';
import { Command, scratchFolder } from '../harness/command.js';
import { forThisTest } from '../harness/lifetime.js';
import { Postgres, query } from '../harness/postgres.js';
import { Redis } from '../harness/redis.js';
import { relayTo } from '../harness/relay.js';

let postgres: Postgres;
beforeAll(async () => void (postgres = await Postgres.start()));
afterAll(() => postgres.stop());

const patiently = { timeout: 60_000, interval: 50 };
const fleet = { heartbeat: '2s', min_ready: '0s', restart_grace: '2m', node_lost_after: '2m' };

async function prepare(config: object, { lease = '10s', pickers = 1 } = {}) {
  const url = await postgres.createDatabase();
  const whole = { fleet, models: [simModel('m', 0)], store: { url }, control: { lease }, ...config };
  const stack = await forThisTest(ByHand.prepare(whole, pickers, 2));
  const get = (i: number, path: string) => fetch(`http://${stack.controls[i].admin}${path}`);
  const roleOf = async (i: number) => (await (await get(i, '/readyz')).json()).role;
  /** One of the controls, or all, with the token of another. */
  const at = (admin: Admin, ...controls: number[]) =>
    new Admin({ ...admin.access, admin: controls.map((i) => `http://${stack.controls[i].admin}`).join() });
  return { url, stack, get, roleOf, at };
}

const states = async (admin: Admin) => (await admin.call('GET', '/replicas')).map(({ state }) => state);

test('killing or freezing the leader fails no request and restarts no engine, and the old one, resumed, changes nothing', async () => {
  const redis = await forThisTest(Redis.start());
  const { url, stack, at } = await prepare(
    { models: [simModel('m', 2)], redis: { url: redis.url, timeout: '3s' } },
    { pickers: 2 },
  );
  const admin = await stack.startAll();
  await Promise.all([stack.startAgent(0), stack.startAgent(1)]);
  await expect.poll(() => states(admin), patiently).toEqual(['ready', 'ready']);
  await expect.poll(() => admin.call('GET', '/rollouts'), patiently).toMatchObject([{ state: 'complete' }]);
  const [key, doomed] = [await admin.createKey({ budget: 1e9 }), await admin.createKey()];
  const engines = await enginesUnder(stack.folder.path);
  const traffic = new Traffic({ chat: (body) => stack.chat(body, key.sending) }, ['m'], 3);
  await expect.poll(() => traffic.outcomes.length).toBeGreaterThan(5);

  const isInCharge = async (i: number) => {
    const { frozen, replicas } = await at(admin, i).call('GET', '/fleet');
    const { pickers } = await at(admin, i).call('GET', '/status');
    return [frozen, replicas.length, pickers.filter((picker) => picker.tenancy_version !== null).length];
  };
  await stack.kill('control');
  await expect.poll(() => isInCharge(1), patiently).toEqual([null, 2, 2]);

  await stack.startControl();
  const frozen = stack.running.get('control-1');
  stack.signal('control-1', 'SIGSTOP');
  // These wait in its socket, and are the first that it reads when it resumes.
  const late = [
    at(admin, 1).send('POST', '/scale', { model: 'm', replicas: 0 }),
    at(admin, 1).send('POST', `/keys/${key.id}/revoke`),
  ].map((reply) => reply.then(({ ok }) => ok).catch(() => false));
  await expect.poll(() => isInCharge(0), patiently).toEqual([null, 2, 2]);
  expect(await at(admin, 1, 0).ctl('keys', 'revoke', doomed.id)).toMatchObject({ code: 0, stderr: '' });
  expect(await verdictOf(stack.chat({}, doomed.sending))).toBe('invalid_api_key');

  const audit = await admin.call('GET', '/audit');
  stack.signal('control-1', 'SIGCONT');
  expect([await frozen.exited, await Promise.all(late)]).toEqual([75, [false, false]]);
  expect(await admin.call('GET', '/audit')).toEqual(audit);

  expect(await traffic.stop()).toEqual([]);
  expect([await enginesUnder(stack.folder.path), await states(admin)]).toEqual([engines, ['ready', 'ready']]);
  await expect
    .poll(() => query(url, 'select count(*) from usage where is_final'))
    .toEqual([{ count: `${traffic.outcomes.length}` }]);
  expect(await admin.usage()).toMatchObject({ requests: traffic.outcomes.length });

  await admin.call('POST', '/scale', { model: 'm', replicas: 1 });
  await expect.poll(() => enginesUnder(stack.folder.path), patiently).toHaveLength(1);
}, 240_000);

test('a leader that cannot renew its lease feeds the pickers, and commands no agent until it can', async () => {
  const { url, stack, roleOf } = await prepare({ models: [simModel('m', 1)] }, { lease: '3s' });
  const admin = await stack.startControl();
  await Promise.all([stack.startPicker(), stack.startAgent(0)]);
  await expect.poll(() => stack.metric('llmgw_endpoint_info'), patiently).toEqual([1]);

  // Only the renewal fails, so nothing but the lease holds the leader back.
  await query(url, "alter table leader add constraint no_renewal check (expires_at < '2000-01-01') not valid");
  await expect.poll(() => roleOf(0), patiently).toBe('leader_without_lease');
  const [dead] = await enginesUnder(stack.folder.path);
  process.kill(dead.pid, 'SIGKILL');
  await expect.poll(() => stack.metric('llmgw_endpoint_info'), patiently).toEqual([0]);
  await admin.call('POST', '/scale', { model: 'm', replicas: 2 });
  expect([await states(admin), await enginesUnder(stack.folder.path)]).toEqual([['failed'], []]);

  await query(url, 'alter table leader drop constraint no_renewal');
  await expect.poll(() => states(admin), patiently).toEqual(['ready', 'ready']);
}, 180_000);

test('a standby refuses the admin API; a restart takes its own lease back, and a stop hands it over, without waiting', async () => {
  const { stack, get, roleOf, at } = await prepare({}, { lease: '5m' });
  const [first, second] = [await stack.startControl(0), await stack.startControl(1)];
  const gauge = async (i: number) => /^llmgw_control_leader (\d)$/m.exec(await (await get(i, '/metrics')).text())[1];
  expect([(await get(1, '/healthz')).status, (await get(1, '/readyz')).status, await gauge(1)]).toEqual([
    200,
    503,
    '0',
  ]);
  expect([(await get(0, '/readyz')).status, await gauge(0)]).toEqual([200, '1']);
  expect(await verdictOf(second.send('POST', '/keys', { name: 'k' }))).toBe('not_leader');
  expect(await second.ctl('keys')).toMatchObject({ code: 1, stderr: expect.stringContaining('is not the leader') });
  const { epoch } = await at(second, 1, 0).json('status');

  await stack.kill('control');
  await stack.startControl(0);
  expect((await first.call('GET', '/status')).epoch).toBeGreaterThan(epoch);

  expect(await stack.running.get('control').stop()).toBe(0);
  await at(first, 0, 1).json('keys', 'create', '--name', 'k');
  expect([await roleOf(1), (await second.call('GET', '/audit?limit=1'))[0].actor]).toEqual(['leader', 'root']);

  // A root token that has been replaced or revoked works nowhere.
  rmSync(join(stack.dataDirOf('control'), 'admin.json'));
  const replaced = await stack.startControl(0);
  const verdicts = () => Promise.all([first, replaced].map((admin) => verdictOf(at(admin, 1).send('GET', '/keys'))));
  expect(await verdicts()).toEqual(['invalid_token', 'served']);
  const [{ name }] = await second.call('GET', '/tokens');
  await second.json('tokens', 'revoke', name);
  expect(await verdicts()).toEqual(['invalid_token', 'invalid_token']);

  await stack.kill('control', 'control-1');
  expect((await at(second, 0, 1).ctl('keys')).stderr).toMatch(
    /^no control is the leader \(.*ECONNREFUSED.*; .*ECONNREFUSED/,
  );
}, 120_000);

test('llmgw-ctl repeats a question that a failover has cut off, and never a change', async () => {
  const { stack, at } = await prepare({}, { lease: '5m' });
  const admin = await stack.startControl(0);
  await stack.startControl(1);
  // It passes everything to the leader, but keeps back the answers of its API.
  const withheld = new Set<Socket>();
  const port = await relayTo(Number(stack.controls[0].admin.split(':')[1]), (client, server) => {
    let isApiCall = false;
    client.on('data', (bytes) => (isApiCall ||= bytes.includes('/api/v1/'))).pipe(server);
    server.on('data', (bytes) => (isApiCall ? withheld.add(client) : client.write(bytes)));
  });
  const urls = `http://127.0.0.1:${port},${at(admin, 1).access.admin}`;
  const operator = new Admin({ ...admin.access, admin: urls });

  const change = operator.ctl('keys', 'create', '--name', 'once');
  await expect.poll(() => withheld.size, patiently).toBe(1);
  const question = operator.json('keys');
  await expect.poll(() => withheld.size, patiently).toBe(2);
  await stack.running.get('control').stop();
  expect(await change).toMatchObject({ code: 1, stderr: expect.stringContaining('whether the change was made') });
  expect([await question, await operator.json('keys')]).toMatchObject([[{ name: 'once' }], [{ name: 'once' }]]);
}, 120_000);

test('with mTLS, a node enrols past a standby, and follows a failover', async () => {
  const pki = scratchFolder();
  onTestFinished(pki.remove);
  const file = (name: string) => join(pki.path, `${name}.pem`);
  for (const args of [['init-ca'], ['issue-server', '127.0.0.1']])
    await Command.llmgw('llmgw-ctl', ['cert', ...args, '--dir', pki.path]).exited;
  const tls = { ca: file('ca'), ca_key: file('ca-key'), cert: file('server'), key: file('server-key') };
  const { stack, at } = await prepare({ tls }, { lease: '5m' });
  const admin = await stack.startControl(1);
  await stack.startControl(0);

  const { token } = await admin.json('nodes', 'join', 'new');
  const agent = await forThisTest(Command.llmgw('llmgw-agent', stack.agentFlags('new'), { LLMGW_JOIN_TOKEN: token }));
  await agent.until(() => agent.stderr.includes('registered with control'));
  await stack.running.get('control-1').stop();
  await expect.poll(() => at(admin, 0).call('GET', '/nodes'), patiently).toMatchObject([{ id: 'new', state: 'ready' }]);
}, 120_000);
