// Who may speak to control, with certificates made as the manual says.
import { X509Certificate } from 'node:crypto';
import { cpSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { parseAddress } from '../../common/address.js';
import { converse } from '../../common/grpc-client.js';
import { AgentLink } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import { EndpointFeed } from '../../proto/gen/llmgw/v1/endpoint_feed_pb.js';
import { PickerLink } from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import { ByHand } from '../harness/by-hand.js';
import { simModel } from '../harness/cluster.js';
import { Command, scratchFolder } from '../harness/command.js';
import { forThisTest } from '../harness/lifetime.js';
import { sendSignal } from '../harness/signal.js';

const [pki, foreign] = [scratchFolder(), scratchFolder()];
const filesOf = (name, { path } = pki) => ({
  ca: join(pki.path, 'ca.pem'),
  cert: join(path, `${name}.pem`),
  key: join(path, `${name}-key.pem`),
});
const cert = (folder, ...args) => Command.llmgw('llmgw-ctl', ['cert', ...args, '--dir', folder.path]);
let stack, admin, config;

beforeAll(async () => {
  for (const folder of [pki, foreign]) await cert(folder, 'init-ca').exited;
  const issued = [
    cert(pki, 'issue-server', '127.0.0.1', 'control.example', '--lifetime', '40s'),
    cert(pki, 'issue-client', 'n-1'),
    cert(pki, 'issue-client', 'picker', '--role', 'picker'),
    cert(foreign, 'issue-client', 'n-1'),
  ];
  expect(await Promise.all(issued.map(({ exited }) => exited))).toEqual([0, 0, 0, 0]);
  stack = await ByHand.prepare({
    tls: { ...filesOf('server'), ca_key: join(pki.path, 'ca-key.pem') },
    control: { tls: filesOf('server') },
    picker: { control_tls: filesOf('picker') },
    fleet: { certificate_lifetime: '15s' },
    models: [simModel('m', 0)],
  });
  config = parse(readFileSync(stack.file, 'utf8'));
  admin = await stack.startControl();
});

afterAll(async () => {
  await stack.stop();
  for (const folder of [pki, foreign]) folder.remove();
});

/** The first reply, or why there is none. */
async function knock(address, tls, method, message) {
  let heard = 'nothing';
  const listen = async (stream) => {
    stream.send(message);
    for await (const reply of stream.received) return void (heard = reply.message?.case ?? 'a reply');
  };
  await converse({ address: parseAddress(address), tls }, method, listen).catch((error) => (heard = error.message));
  return heard;
}

const register = (nodeId, tls) =>
  knock(config.agent_listen, tls, AgentLink.method.connect, {
    message: { case: 'registration', value: { nodeId, report: {} } },
  });

const agent = (folder, flags = [], env = {}) =>
  forThisTest(
    Command.llmgw(
      'llmgw-agent',
      ['--server', config.agent_listen, '--work-dir', stack.dataDirOf(folder), ...flags],
      env,
    ),
  );

const registrations = (command) => command.stderr.split('registered with control').length - 1;

test("an agent needs a node's certificate of this authority, in its own name", async () => {
  expect(await register('n-1', filesOf('n-1'))).toBe('welcome');
  expect(await register('n-2', filesOf('n-1'))).toContain('the certificate is for `n-1`, and not for `n-2`');
  expect(await register('picker', filesOf('picker'))).toContain("needs a node's certificate");
  expect(await register('n-1', filesOf('n-1', foreign))).toContain("needs a node's certificate");
  expect(await register('n-3', undefined)).toContain('UNAVAILABLE');
  expect((await admin.json('nodes')).map(({ id }) => id)).toEqual(['n-1']);

  const file = join(stack.folder.path, 'agent.yaml');
  writeFileSync(file, stringify({ node_id: 'n-2', tls: filesOf('n-1') }));
  const mistaken = await agent('mistaken', ['--config', file]);
  expect([await mistaken.exited, mistaken.stderr]).toEqual([
    1,
    expect.stringContaining('is for `n-1`, but `node_id` is `n-2`'),
  ]);
});

test("a node's certificate cannot act as a picker", async () => {
  const hello = { message: { case: 'hello', value: { pickerId: 'x' } } };
  for (const [method, message] of [
    [PickerLink.method.connect, hello],
    [EndpointFeed.method.watch, { pickerId: 'x' }],
  ]) {
    expect(await knock(config.control.listen, filesOf('picker'), method, message)).toBe('a reply');
    expect(await knock(config.control.listen, filesOf('n-1'), method, message)).toContain('UNAVAILABLE');
  }
});

test('control logs why a handshake failed, and on which port', async () => {
  const log = (): string => stack.running.get('control').stderr;
  await register('n-1', filesOf('n-1', foreign));
  await expect.poll(log).toMatch(/"agent_listen".*"127.0.0.1".*UNABLE_TO_VERIFY.*a TLS handshake failed/);
  const distrustful = { ...filesOf('picker'), ca: join(foreign.path, 'ca.pem') };
  await knock(config.control.listen, distrustful, EndpointFeed.method.watch, {});
  await expect.poll(log).toMatch(/"control.listen".*may not trust.*a TLS handshake failed/);

  expect(await cert(pki, 'issue-client', 'brief', '--role', 'picker', '--lifetime', '1s').exited).toBe(0);
  const logAfterKnock = (): Promise<string> =>
    knock(config.control.listen, filesOf('brief'), EndpointFeed.method.watch, {}).then(log);
  await expect.poll(logAfterKnock, { interval: 200 }).toMatch(/"control.listen".*CERT_HAS_EXPIRED/);
});

test('the authority is not replaced by mistake, and keys are private', async () => {
  const again = cert(pki, 'init-ca');
  expect([await again.exited, again.stderr]).toEqual([1, expect.stringContaining('add --force')]);
  expect(statSync(join(pki.path, 'ca-key.pem')).mode & 0o777).toBe(0o600);
});

test('a token enrols one node, whose certificate then renews itself, until the node is removed', async () => {
  const { token, server } = await admin.json('nodes', 'join', 'new');
  expect(server).toBe(config.agent_listen);
  const first = await agent('new', [], { LLMGW_JOIN_TOKEN: token });
  await first.until(() => registrations(first) === 1);

  const failure = async (given) => {
    const other = await agent('other', ['--join-token', given]);
    expect(await other.exited).toBe(1);
    return other.stderr;
  };
  expect(await failure(token)).toContain('has expired or was used');
  expect(await failure(token.replace(/:[\w-]{43}:/, `:${'A'.repeat(43)}:`))).toContain(
    'is not the control service that made this join token',
  );
  expect(await failure(token.slice(0, -1))).toContain('not a whole join token');

  // Both the node's first certificate and control's have run out before the agent connects again.
  const endOf = (path) => Date.parse(new X509Certificate(readFileSync(path)).validTo);
  const own = join(stack.dataDirOf('new'), 'node.pem');
  const endsMs = Math.max(endOf(own), statSync(filesOf('server').key).mtimeMs + 40_000);
  await expect.poll(() => Date.now() > endsMs + 1000, { timeout: 60_000, interval: 200 }).toBe(true);
  await first.stop();
  expect(await (await agent('new', ['--join-token', token.replace(/.{4}$/, 'AAAA')])).exited).toBe(1);
  const again = await agent('new', [], { LLMGW_JOIN_TOKEN: token });
  await again.until(() => registrations(again) === 1);

  // It is installed anew, and both of its keys go with it.
  const reinstall = await admin.json('nodes', 'join', 'new');
  const second = await agent('reinstalled', ['--join-token', reinstall.token]);
  await second.until(() => second.stderr.includes('another agent is connected'));
  await admin.json('nodes', 'remove', 'new');
  for (const one of [again, second]) await one.until(() => one.stderr.includes('`new` was removed'));

  const invited = await admin.json('nodes', 'join', 'invited');
  await admin.json('nodes', 'remove', 'invited');
  expect(await failure(invited.token)).toContain('has expired or was used');
  expect(second.stderr + stack.running.get('control').stderr).not.toContain(token);
}, 120_000);

test("a second agent with the same id is refused, even on a copy of the first's folder, and by the next leader too", async () => {
  const file = join(stack.folder.path, 'twin.yaml');
  writeFileSync(file, stringify({ tls: filesOf('n-1') }));
  const first = await agent('twin-1', ['--config', file]);
  await first.until(() => registrations(first) === 1);
  cpSync(stack.dataDirOf('twin-1'), stack.dataDirOf('twin-2'), { recursive: true });
  const second = await agent('twin-2', ['--config', file]);
  await second.until(() => second.stderr.includes('another agent is connected as `n-1`'));
  expect([registrations(first), registrations(second)]).toEqual([1, 0]);
  await expect.poll(() => stack.running.get('control').stderr).toMatch(/"node":"n-1".*two agents have one/);

  // The second finds a new leader before the first does.
  await stack.kill('control');
  sendSignal(first.pid, 'SIGSTOP');
  const logged = second.stderr.length;
  admin = await stack.startControl();
  await second.until(() => second.stderr.includes('following the leader', logged));
  sendSignal(first.pid, 'SIGCONT');
  await expect.poll(() => [registrations(first), registrations(second)]).toEqual([2, 0]);
});
