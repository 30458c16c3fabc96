import { once } from 'node:events';
import { request } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Admin, tally, verdictOf, withKey } from '../harness/admin.js';
import { Gateway } from '../harness/gateway.js';
import { Sim } from '../harness/sim.js';
import { StreamReader } from '../harness/streams.js';
import { password, tokenOf, Visitor } from '../harness/visitor.js';

let sim: Sim;
let gateway: Gateway;
let admin: Admin;

beforeAll(async () => {
  sim = await Sim.start({ 'token-ms': 1 });
  const models = ['m', 'other'].map((name) => ({ name, endpoints: [{ url: sim.url, served_model: 'm' }] }));
  gateway = await Gateway.start({ models });
  admin = new Admin(gateway.announced);
});
afterAll(() => Promise.all([gateway.stop(), sim.stop()]));

const visitor = (email?: string) => new Visitor(gateway.announced.admin, email);
const member = (team: string) => Visitor.approved(admin, { teams: [team] });
const issue = (who: Visitor, team: string, name = 'k') => who.call('POST', '/me/keys', { name, team });
const served = ({ key }: { key: string }) => verdictOf(gateway.chat({}, withKey(key)));
const play = (who: Visitor, team: string, fields = {}) =>
  who.send('POST', '/me/chat', {
    team,
    model: 'm',
    messages: [{ role: 'user', content: 'Hi' }],
    max_tokens: 3,
    ...fields,
  });

test('the link that `up` prints makes one admin, who cannot lock themselves out', async () => {
  const [first, squatter] = [visitor('admin@example.com'), visitor('admin@example.com')];
  await squatter.signUp();
  const form = {
    token: tokenOf(gateway.announced.setup_url),
    email: 'Admin@Example.com ',
    name: 'Admin',
    password: `${password}!`,
  };
  expect(await verdictOf(first.send('POST', '/links/setup', { ...form, password: 'short' }))).toBe('invalid_request');
  const response = await first.send('POST', '/links/setup', form);
  expect(response.headers.get('set-cookie')).toMatch(/^llmgw-session=[\w-]{43};.*HttpOnly; SameSite=Lax$/);
  expect((await first.call('GET', '/site')).person).toMatchObject({ email: first.email, roles: ['admin'] });
  expect(await verdictOf(squatter.signIn())).toBe('wrong_password');
  expect(await verdictOf(visitor().send('POST', '/links/setup', { ...form, email: 'b@example.com' }))).toBe(
    'not_found',
  );
  expect((await admin.ctl('users', 'setup-link')).stderr).toContain('there is an admin already');

  const path = `/users/${first.email}`;
  const tries = [
    first.send('POST', `${path}/suspend`),
    first.send('PATCH', path, { roles: [] }),
    first.send('DELETE', path),
  ];
  expect(await Promise.all(tries.map(verdictOf))).toEqual(Array(3).fill('conflict'));
});

test('a sign-up waits for approval, and a later one for its address changes nothing and tells nothing', async () => {
  const who = visitor();
  await Promise.all([who.signUp(), who.signUp()]);
  expect(await verdictOf(who.signIn())).toBe('account_pending');
  await admin.json('users', 'approve', who.email, '--teams', 'new/a,new/b');
  await who.call('POST', '/sign-up', { email: who.email, name: 'Other', password: 'another long password' });
  expect(await verdictOf(who.signIn({ password: 'another long password' }))).toBe('wrong_password');
  expect(await verdictOf(who.signIn())).toBe('served');
  expect(await served(await issue(who, 'new/b'))).toBe('served');

  const { cookie } = who;
  await who.call('DELETE', '/session');
  expect(await verdictOf(Object.assign(who, { cookie }).send('GET', '/me'))).toBe('invalid_token');
});

test('of two passwords for an address that waits, neither counts', async () => {
  const who = visitor();
  await who.call('POST', '/sign-up', { email: who.email, name: 'Other', password: 'another long password' });
  await who.signUp();
  expect((await admin.call('POST', `/users/${who.email}/approve`, {})).warnings).toEqual([
    expect.stringContaining('reset link'),
  ]);
  expect([await verdictOf(who.signIn()), await verdictOf(who.signIn({ password: 'another long password' }))]).toEqual(
    Array(2).fill('wrong_password'),
  );
});

test('an admin who is suspended can finish no request that they had begun, and keeps no reset link', async () => {
  const [who, other] = [await Visitor.approved(admin, { roles: ['admin'] }), await member('o/t')];
  const { url } = await who.call('POST', `/users/${other.email}/reset-link`);
  const headers = {
    cookie: who.cookie,
    'x-llmgw-portal': '1',
    'content-type': 'application/json',
    expect: '100-continue',
  };
  const held = request(`${who.origin}/api/v1/keys`, { method: 'POST', headers });
  await once(held, 'continue');
  await who.call('GET', '/me');
  await admin.call('POST', `/users/${who.email}/suspend`);
  const [response] = await once(held.end('{"name":"kept"}'), 'response');
  expect(response.resume().statusCode).toBe(401);
  expect(await verdictOf(who.send('POST', '/links/reset', { token: tokenOf(url), password }))).toBe('not_found');
});

test("a project that staff have made becomes the person's, and does not pass on with their address", async () => {
  const who = await member('n/t');
  await admin.call('POST', '/projects', { path: `n/t/${who.email}`, settings: { budget: 9999 } });
  const key = await issue(who, 'n/t');
  await admin.call('POST', '/apply?prune=true', { orgs: [{ name: 'n', teams: [{ name: 't' }] }] });
  await gateway.recordOf(await gateway.chat({}, withKey(key.key)));
  const ownLevel = async () => (await who.call('GET', '/me')).teams[0].levels[0];
  await expect.poll(ownLevel).toMatchObject({
    settings: { budget: 9999 },
    spend: { month: expect.toSatisfy((units) => units > 0) },
  });

  await admin.json('users', 'delete', who.email);
  await who.signUp();
  await admin.call('POST', `/users/${who.email}/approve`, { teams: ['n/t'] });
  await who.signIn();
  expect([await served(key), (await issue(who, 'n/t')).project]).toEqual([
    'invalid_api_key',
    expect.stringMatching(/ user_/),
  ]);
  expect(await ownLevel()).toEqual({ kind: 'project', settings: {}, throttle: null, spend: { day: 0, month: 0 } });
});

test('chats at once share one renewal of their key, and a key that stays refused is not renewed again and again', async () => {
  const who = await member('k/t');
  const liveKey = async () => (await admin.call('GET', '/keys?under=k'))[0].id;
  await verdictOf(play(who, 'k/t'));
  await admin.call('POST', `/keys/${await liveKey()}/revoke`);
  expect(tally(await Promise.all([1, 2, 3, 4].map(() => verdictOf(play(who, 'k/t')))))).toEqual({ served: 4 });
  await admin.call('PATCH', `/keys/${await liveKey()}`, { expires_at: '2020-01-01T00:00:00Z' });
  for (let i = 0; i < 5; i++) expect(await verdictOf(play(who, 'k/t'))).toBe('expired_api_key');
  expect(
    (await admin.call('GET', '/audit?target=k')).filter(({ action }) => action === 'key.rotate').length,
  ).toBeLessThan(2);
});

test('a suspension ends sessions, keys and the playground at once, and reinstating brings no key back', async () => {
  const who = await member('s/t');
  const key = await issue(who, 's/t');
  expect([await served(key), await verdictOf(play(who, 's/t'))]).toEqual(['served', 'served']);
  const racing = Array.from({ length: 5 }, () => issue(who, 's/t').catch(() => key));
  await admin.call('POST', `/users/${who.email}/suspend`);
  expect(tally(await Promise.all([key, ...(await Promise.all(racing))].map(served)))).toEqual({ invalid_api_key: 6 });
  expect(await admin.call('GET', '/keys?under=s')).toEqual([]);
  expect([await verdictOf(play(who, 's/t')), await verdictOf(who.signIn())]).toEqual([
    'invalid_token',
    'account_suspended',
  ]);

  await admin.json('users', 'reinstate', who.email);
  expect(await verdictOf(who.send('GET', '/me'))).toBe('invalid_token');
  await who.signIn();
  expect([await served(key), await verdictOf(play(who, 's/t'))]).toEqual(['invalid_api_key', 'served']);
  const audit = await admin.call('GET', `/audit?target=${who.email}`);
  expect(audit.map(({ action }) => action)).toEqual(['user.reinstate', 'user.suspend', 'user.approve', 'user.sign_up']);
});

test('leaving a team revokes the keys there, and pruning a document takes them only with their team', async () => {
  const who = await Visitor.approved(admin, { teams: ['p/a', 'p/b', 'p/c'] });
  const keys = [await issue(who, 'p/a'), await issue(who, 'p/b'), await issue(who, 'p/c')];
  await admin.json('users', 'set', who.email, '--teams', 'p/b,p/c');
  await admin.call('POST', '/apply?prune=true', { orgs: [{ name: 'p', teams: [{ name: 'a' }, { name: 'b' }] }] });
  expect(await Promise.all(keys.map(served))).toEqual(['invalid_api_key', 'served', 'invalid_api_key']);
  await expect(issue(who, 'p/c')).rejects.toThrow('does not exist');
});

test("the cluster's settings bound sign-ups and keys, and a person's limits hold over all their keys and the playground", async () => {
  const personal_limits = { rpm: 3, models: ['m'] };
  await expect(admin.call('PUT', '/settings', { personal_limits: { band: 'glod' } })).rejects.toThrow(
    'did you mean `gold`',
  );
  await admin.call('PUT', '/settings', {
    personal_limits,
    max_keys_per_person: 2,
    email_domains: ['example.com'],
    shows_models_to_visitors: false,
  });
  await expect(visitor('a@notexample.com').signUp()).rejects.toThrow('use an address at example.com');
  const who = await member('l/t');
  expect([(await visitor().call('GET', '/site')).models, (await who.call('GET', '/site')).models.length]).toEqual([
    null,
    2,
  ]);
  expect(await who.call('GET', '/me/models?team=l/t')).toEqual(['m']);

  const keys = [await issue(who, 'l/t'), await issue(who, 'l/t')];
  await expect(issue(who, 'l/t')).rejects.toThrow('you may have 2 keys');
  expect(await verdictOf(play(who, 'l/t', { model: 'other' }))).toBe('model_not_allowed');
  const verdicts = [
    await served(keys[0]),
    await served(keys[1]),
    await verdictOf(play(who, 'l/t')),
    await verdictOf(play(who, 'l/t')),
  ];
  expect(verdicts).toEqual(['served', 'served', 'served', 'rate_limit_exceeded']);
  await expect
    .poll(() => who.call('GET', '/me/usage?by=key'))
    .toMatchObject({ estimated_requests: 0, rows: [{ key: 'k' }, { key: 'k' }, { key: 'playground' }] });
  const [{ levels }] = (await who.call('GET', '/me')).teams;
  expect(levels[0]).toMatchObject({
    settings: personal_limits,
    spend: { month: (await who.call('GET', '/me/usage')).units },
  });

  await admin.call('PUT', '/settings', { allows_sign_up: false });
  await expect(visitor().signUp()).rejects.toThrow('sign-up is closed');
  await admin.call('PUT', '/settings', {});
});

test('leaving the playground stops the engine, and its key outlives no control', async () => {
  const who = await member('c/t');
  const reader = await new StreamReader(await play(who, 'c/t', { max_tokens: 20_000 })).readEvents(3);
  await reader.leave();
  expect(await gateway.recordOf(reader.response)).toMatchObject({ key: 'playground', ending: 'cancelled' });
  await gateway.crash('control');
  await expect.poll(() => verdictOf(play(who, 'c/t'))).toBe('served');
  expect(await admin.call('GET', '/keys?under=c')).toMatchObject([{ name: 'playground' }]);
  expect(await who.call('GET', '/me/keys')).toEqual([]);
});

test('a new password ends the other sessions, and a reset link works once', async () => {
  const who = await member('r/t');
  const elsewhere = visitor(who.email);
  await elsewhere.signIn();
  expect(await verdictOf(who.send('POST', '/me/password', { current: 'wrong', password: `${password}2` }))).toBe(
    'wrong_password',
  );
  await who.call('POST', '/me/password', { current: password, password: `${password}2` });
  const states = () => Promise.all([who, elsewhere].map((one) => verdictOf(one.send('GET', '/me'))));
  expect(await states()).toEqual(['served', 'invalid_token']);

  const form = { token: tokenOf((await admin.json('users', 'reset-link', who.email)).url), password };
  expect(await verdictOf(elsewhere.send('POST', '/links/claim', { token: form.token }))).toBe('not_found');
  await elsewhere.call('POST', '/links/reset', form);
  expect(await states()).toEqual(['invalid_token', 'served']);
  expect(await verdictOf(who.send('POST', '/links/reset', form))).toBe('not_found');
});

test('guessing is cut off after ten tries, and not for the owner elsewhere', async () => {
  const who = await member('g/t');
  const guesser = visitor(who.email);
  const guesses = [];
  for (let i = 0; i < 14; i++) guesses.push(await verdictOf(guesser.signIn({ password: `${i}` })));
  expect(tally(guesses)).toEqual({ wrong_password: 10, too_many_attempts: 4 });
  expect([await verdictOf(guesser.signIn()), await verdictOf(who.signIn())]).toEqual(['too_many_attempts', 'served']);
});

test('a claim link gives its key once, and no secret is in a backup or a log', async () => {
  const { link, ...rest } = await admin.json('keys', 'create', '--name', 'handed', '--link');
  expect(rest).not.toHaveProperty('key');
  const token = tokenOf(link.url);
  const claims = await Promise.allSettled([1, 2, 3].map(() => visitor().call('POST', '/links/claim', { token })));
  const [claimed, another] = claims.flatMap((one) => one.value ?? []);
  expect([await served(claimed), another]).toEqual(['served', undefined]);

  const stale = await admin.call('POST', '/key-links', { name: 'rotated' });
  await admin.call('POST', `/keys/${stale.id}/rotate`, {});
  await expect(visitor().call('POST', '/links/claim', { token: tokenOf(stale.link.url) })).rejects.toThrow('rotated');

  const { cookie } = await member('b/t');
  const kept = (await (await admin.send('GET', '/backup')).text()) + gateway.command.stderr;
  expect(kept).toContain('scrypt$32768$8$3$');
  for (const secret of [token, claimed.key, password, cookie.split('=')[1]]) expect(kept).not.toContain(secret);
});

test('a throttle lowers limits, never raises them, and lifts itself', async () => {
  const key = await admin.createKey({}, 'th/t/p');
  await admin.setLimits('th/t', { concurrency: 0 });
  await admin.json('throttle', 'th/t', '--concurrency', '5');
  expect(await served(key)).not.toBe('served');
  await admin.setLimits('th/t', { concurrency: 9 });
  await admin.call('PUT', '/throttle', { path: 'th/t', rpm: 0, seconds: 3600 });
  expect(await served(key)).not.toBe('served');
  await admin.call('PUT', '/throttle', { path: 'th/t', rpm: 0, seconds: 1 });
  await expect.poll(() => served(key)).toBe('served');
  expect(await admin.call('GET', '/teams?under=th')).toMatchObject([{ settings: { concurrency: 9 }, throttle: null }]);
  expect(await admin.call('GET', '/audit?target=th/t&limit=1')).toMatchObject([
    { actor: 'control', details: { throttle: { to: null } } },
  ]);
});

test('formulas in names stay text in the export', async () => {
  await gateway.recordOf(await gateway.chat({}, (await admin.createKey({}, '=cmd|x/+t,"é"/p')).sending));
  await expect.poll(() => admin.usage({ under: '=cmd|x' })).toMatchObject({ requests: 1 });
  const response = await admin.send('GET', `/usage/csv?${new URLSearchParams({ by: 'org,team', under: '=cmd|x' })}`);
  expect(response.headers.get('content-disposition')).toMatch(/^attachment/);
  expect((await response.text()).split('\r\n')[1]).toMatch(/^'=cmd\|x,"'=cmd\|x\/\+t,""é""",1,/);
});

test('a restore names those whose suspension it undoes', async () => {
  const who = await member('z/t');
  const file = join(gateway.folder.path, 'backup');
  await admin.json('backup', file);
  await admin.call('POST', `/users/${who.email}/suspend`);
  expect((await admin.ctl('restore', file, '--replace')).stderr).toContain(`are as they were (1): ${who.email}`);
});
