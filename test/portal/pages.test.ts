// What people do in the portal, in real Chromium and on the demo fleet.
import { readFileSync } from 'node:fs';
import type { Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Admin, verdictOf, withKey } from '../harness/admin.js';
import { fill, press, startBrowser } from '../harness/browser.js';
import { Cluster, simModel } from '../harness/cluster.js';
import { Gateway } from '../harness/gateway.js';
import { password, Visitor } from '../harness/visitor.js';

let cluster: Cluster;
let gateway: Gateway;
let admin: Admin;
let browser: Awaited<ReturnType<typeof startBrowser>>;

beforeAll(async () => {
  [gateway, browser] = await Promise.all([Gateway.start(), startBrowser()]);
  cluster = new Cluster(gateway);
  ({ admin } = cluster);
}, 180_000);
afterAll(() => Promise.all([gateway.stop(), browser.stop()]));

const open = (path: string, as?: Visitor) => browser.open(gateway.announced.admin + path, as?.cookie);
const staff = (role: string) => Visitor.approved(admin, { roles: [role] });
const rowOf = (page: Pick<Page, 'getByRole'>, text: string) => page.getByRole('row').filter({ hasText: text });
const ask = (key: string) => gateway.chat({ model: 'demo-small', max_tokens: 77 }, withKey(key));

test('a person signs up, is approved by the first admin, issues a key, calls with it, sees the usage, and is suspended', async () => {
  const boss = await browser.open(gateway.announced.setup_url);
  await fill(boss, { Name: 'Admin', Email: 'admin@example.com', Password: password });
  await press(boss, 'Create admin');
  await boss.waitForURL('**/admin');

  const page = await open('/sign-up');
  const account = { Email: 'member@example.com', Password: password };
  await fill(page, { Name: 'Member', ...account });
  await press(page, 'Sign up');
  await page.getByRole('heading', { name: 'Waiting for approval' }).waitFor();

  await boss.getByRole('link', { name: 'Users' }).click();
  await press(rowOf(boss, account.Email), 'Approve');
  await fill(boss, { Teams: 'acme/search' });
  await press(boss, 'Approve user');
  await rowOf(boss, account.Email).getByText('acme/search').waitFor();

  await page.goto('/profile');
  await fill(page, account);
  await press(page, 'Sign in');
  await press(page, 'New key');
  await fill(page, { Name: 'laptop' });
  await press(page, 'Create key');
  const key = await page.getByLabel('API key', { exact: true }).inputValue();
  expect(await gateway.recordOf(await ask(key))).toMatchObject({ key: 'laptop', completion_tokens: 77 });

  await page.reload();
  const usage = rowOf(page.getByRole('table', { name: 'Usage' }), 'laptop');
  await expect.poll(() => usage.innerText()).toMatch(/demo-small.*\b77\b/s);

  await press(rowOf(boss, account.Email), 'Suspend');
  await press(boss, 'Suspend user');
  await rowOf(boss, account.Email).getByRole('button', { name: 'Reinstate' }).waitFor();
  expect(await verdictOf(ask(key))).toBe('invalid_api_key');
  await page.reload();
  await page.waitForURL('**/sign-in*');
}, 120_000);

test('the playground shows a reply as it streams, stops it, obeys a throttle, and is sent no key', async () => {
  const page = await open('/chat', await Visitor.approved(admin, { teams: ['play/ground'] }));
  const received = [];
  page.on('response', (response) => received.push(response.text().catch(() => '')));
  await page.getByLabel('Model').selectOption('demo-small');
  await fill(page, { 'Max tokens': '5000', Message: 'Hello' });
  await press(page, 'Send');
  const reply = page.getByRole('article', { name: 'Reply' });
  const length = async () => (await reply.locator('.reply').innerText()).length;
  await expect.poll(length).toBeGreaterThan(10);
  const soFar = await length();
  await expect.poll(length).toBeGreaterThan(soFar);
  expect(await reply.getAttribute('aria-busy')).toBe('true');
  await press(page, 'Stop');
  await expect.poll(() => gateway.logs({ msg: 'request', key: 'playground' })).toMatchObject([{ ending: 'cancelled' }]);

  await fill(page, { 'Max tokens': '5', Message: 'Again' });
  await press(page, 'Send');
  await page.getByText(/in all/).waitFor();
  await admin.call('PUT', '/throttle', { path: 'play/ground', rpm: 0, seconds: 3600 });
  await fill(page, { Message: 'Once more' });
  await press(page, 'Send');
  expect(await page.getByRole('alert').innerText()).toContain('ground');
  const stored = await page.evaluate(() => JSON.stringify([localStorage, sessionStorage, document.cookie]));
  expect([stored, (await Promise.all(received)).join().includes('sk-llmgw')]).toEqual(['[{},{},""]', false]);
}, 120_000);

test('an operator drains a node from the picture by keyboard, and a viewer cannot', async () => {
  const [
    {
      nodes: [node],
    },
  ] = await cluster.replicas('demo-small');
  const tile = (page: Page, state = '') => page.getByRole('button', { name: new RegExp(`^Node ${node}: ${state}`) });
  const viewer = await open('/admin', await staff('viewer'));
  await tile(viewer).click();
  await viewer.getByRole('complementary', { name: `Node ${node}` }).waitFor();
  expect(await viewer.getByRole('button', { name: 'Drain' }).count()).toBe(0);

  const operator = await staff('operator');
  const page = await open('/admin', operator);
  const named = (name: string) => page.getByRole('button', { name, exact: true });
  for (const button of [tile(page), named('Drain'), named('Drain node')]) {
    await button.waitFor();
    for (let tabs = 0; !(await button.evaluate((one) => one === document.activeElement)); tabs++) {
      expect(tabs).toBeLessThan(50);
      await page.keyboard.press('Tab');
    }
    await page.keyboard.press('Enter');
  }
  await tile(viewer, 'cordoned').waitFor({ timeout: 120_000 });
  expect((await cluster.replicas()).flatMap(({ nodes }) => nodes)).not.toContain(node);
  expect(await admin.call('GET', `/audit?target=${node}`)).toMatchObject([{ actor: operator.email }]);

  await press(page, 'Uncordon');
  await tile(page, 'ready').waitFor();
  const { points } = await admin.call('GET', '/history');
  expect(points.filter(({ saturation }) => saturation !== null).length).toBeGreaterThan(0);
}, 180_000);

test("markup and formulas in names and in a model's output stay text, in pages and in the export", async () => {
  const markup = '=1+1<img src=x onerror=alert(1)>';
  const [team, who] = [`${markup}/${markup}`, new Visitor(gateway.announced.admin)];
  await who.call('POST', '/sign-up', { email: who.email, name: markup, password });
  await admin.call('POST', `/users/${who.email}/approve`, { roles: ['admin'], teams: [team] });
  await who.signIn();
  await admin.call('PUT', '/settings', { name: '<i>Lab</i>' });
  const response = await ask((await who.call('POST', '/me/keys', { name: markup, team })).key);
  await gateway.recordOf(response);
  const { link } = await admin.call('POST', '/key-links', { name: markup });

  const page = await open('/', who);
  const expectText = async () => {
    await page.getByRole('main').getByText(markup).filter({ visible: true }).first().waitFor();
    expect(await page.locator('img[src=x], i:text("Lab")').count()).toBe(0);
  };
  await page.getByText('<i>Lab</i>').first().waitFor();
  const request = `requests?id=${response.headers.get('x-request-id')}`;
  for (const path of ['/profile', ...['users', 'tenancy', 'audit', request, 'usage'].map((one) => `/admin/${one}`)]) {
    await page.goto(path);
    await expectText();
  }
  const [download] = await Promise.all([
    page.waitForEvent('download'),
    page.getByRole('link', { name: 'Download CSV' }).click(),
  ]);
  expect(readFileSync(await download.path(), 'utf8')).toContain(`\r\n'${team},`);

  await page.goto(link.url);
  await press(page, 'Show key');
  await expectText();

  // The simulator's text is fixed, so this reply is scripted.
  const event = `data: ${JSON.stringify({ choices: [{ delta: { content: markup } }] })}\n\ndata: [DONE]\n\n`;
  await page.route('**/me/chat', (route) => route.fulfill({ contentType: 'text/event-stream', body: event }));
  await page.goto('/chat');
  await page.getByLabel('Model').selectOption('demo-small');
  await fill(page, { Message: 'Hello' });
  await press(page, 'Send');
  await expect.poll(() => page.locator('.reply').innerText()).toBe(markup);
  await expectText();
}, 120_000);

test("a form that was drawn before a colleague's change leaves that change alone", async () => {
  await admin.call('POST', '/teams', { path: 'stale/form', settings: { tpm: 9 } });
  const page = await open('/admin/tenancy?path=stale/form', await staff('admin'));
  await press(page, 'Edit limits');
  await admin.setLimits('stale/form', { budget: 5 });
  await fill(page, { 'Requests a minute': '7', 'Tokens a minute': '' });
  await press(page, 'Save limits');
  await expect
    .poll(async () => (await admin.call('GET', '/teams?under=stale'))[0].settings)
    .toEqual({ rpm: 7, budget: 5, period: 'month' });
  await page.goto('/admin/tenancy?path=stale/gone');
  await page.getByText('No such group').waitFor();

  await page.goto('/admin/settings');
  await fill(page, { Announcement: 'Soon' });
  await admin.call('PUT', '/settings', { max_keys_per_person: 3, personal_limits: { rpm: 1000 } });
  await press(page, 'Save settings');
  await page.getByText('Settings saved').waitFor();
  expect(await admin.call('GET', '/settings')).toMatchObject({
    announcement: 'Soon',
    max_keys_per_person: 3,
    personal_limits: { rpm: 1000 },
  });
});

test('an undo goes back to the revision that its dialog named, or to none', async () => {
  const roll = async (seed: number) => {
    await admin.call('PUT', '/models', { models: [simModel('rolled', 1, { args: ['--seed', `${seed}`] })] });
    await cluster.settled('rolled');
  };
  await roll(1);
  await roll(2);
  const page = await open('/admin/models?model=rolled', await staff('operator'));
  await press(page, 'Undo');
  await roll(3);
  await press(page, 'Undo rollout');
  expect(await page.getByRole('alert').innerText()).toContain('would now go back to revision 2');
  await page.reload();
  await press(page, 'Undo');
  await press(page, 'Undo rollout');
  await page.getByText(/back to revision 2: /i).waitFor();
}, 240_000);

test('no page is wider than a phone', async () => {
  const page = await open('/', await Visitor.approved(admin, { roles: ['admin'], teams: ['acme/search'] }));
  await page.setViewportSize({ width: 390, height: 800 });
  const titles = {
    '/': 'Every model, one endpoint',
    '/profile': 'Profile',
    '/chat': 'Playground',
    '/admin': 'Fleet',
    '/admin/nodes/a-01': 'Node a-01',
    '/admin/audit': 'Audit log',
    ...Object.fromEntries(
      ['Models', 'Usage', 'Requests', 'Users', 'Tenancy', 'Settings'].map((title) => [
        `/admin/${title.toLowerCase()}`,
        title,
      ]),
    ),
  };
  for (const [path, title] of Object.entries(titles)) {
    await page.goto(path, { waitUntil: 'networkidle' });
    expect([await page.getByRole('heading', { level: 1 }).innerText(), await page.getByRole('alert').count()]).toEqual([
      title,
      0,
    ]);
    expect(await page.evaluate(() => document.documentElement.scrollWidth), path).toBe(390);
  }
}, 120_000);
