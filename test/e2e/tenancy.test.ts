import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { hashApiKey } from '../../common/api-key.js';
import { packagePath } from '../../common/package.js';
import { Admin, verdictOf, withKey } from '../harness/admin.js';
import { Command } from '../harness/command.js';
import { Gateway } from '../harness/gateway.js';
import { json, ScriptedEngine } from '../harness/scripted-engine.js';

let [engine, busy, gateway, admin]: [ScriptedEngine, ScriptedEngine, Gateway, Admin] = [];
const chatWith = (key: string, fields = {}) => verdictOf(gateway.chat(fields, withKey(key)));

beforeAll(async () => {
  [engine, busy] = await Promise.all([ScriptedEngine.start(), ScriptedEngine.start()]);
  busy.script = json(503, {});
  const endpoints = [{ url: engine.url }];
  const retried = [
    { id: 'busy', url: busy.url, priority: 200 },
    { id: 'spare', url: engine.url },
  ];
  gateway = await Gateway.start({
    keys: [{ name: 'listed', sha256: hashApiKey('sk-listed') }],
    models: [
      { name: 'm', aliases: ['default'], endpoints },
      { name: 'b', endpoints },
      { name: 'retried', endpoints: retried },
    ],
  });
  admin = new Admin(gateway.announced);
});
afterAll(() => Promise.all([gateway, engine, busy].map((part) => part.stop())));
beforeEach(() => engine.reset());

describe('a key', () => {
  test('works when `keys create` returns, is refused when `keys revoke` does, and is kept nowhere', async () => {
    const { id, key } = await admin.json('keys', 'create', '--name', 'web', '--project', 'acme/search/prod');
    expect(await chatWith(key)).toBe('served');
    await expect.poll(async () => (await admin.call('GET', `/keys/${id}`)).last_used_at).not.toBeNull();
    expect((await admin.ctl('keys', 'show', key)).stderr).toMatch(/^give the key's id and not the key/);
    expect(await admin.ctl('keys', 'revoke', key)).toEqual({
      code: 0,
      stdout: `Revoked ${id} (acme/search/prod/web).\n`,
      stderr: '',
    });
    expect(await chatWith(key)).toBe('invalid_api_key');

    expect(spawnSync('grep', ['-rqF', key, gateway.folder.path]).status).toBe(1);
    for (const secret of [key, gateway.announced.admin_token]) expect(gateway.command.stderr).not.toContain(secret);
    expect(await admin.json('keys', '--under', 'acme', '--revoked')).toMatchObject([
      { id, state: 'revoked', prefix: key.slice(0, 15) },
    ]);
  });

  test('expires, and can be given more time', async () => {
    const { id, key } = await admin.json('keys', 'create', '--name', 'brief', '--expires', '1h');
    await admin.call('PATCH', `/keys/${id}`, { expires_at: new Date(Date.now() + 300).toISOString() });
    await expect.poll(() => chatWith(key)).toBe('expired_api_key');
    await admin.json('keys', 'set', id, '--expires', 'never');
    expect(await chatWith(key)).toBe('served');
  });

  test('keeps its old secret for the overlap of a rotation, and no longer', async () => {
    const { id, key: first } = await admin.createKey();
    const { key: second } = await admin.json('keys', 'rotate', id, '--overlap', '1h');
    expect([await chatWith(first), await chatWith(second)]).toEqual(['served', 'served']);
    const gone = expect.stringMatching(/^(expired|invalid)_api_key$/);
    const { key: third } = await admin.call('POST', `/keys/${id}/rotate`, { overlap_seconds: 0.3 });
    await expect
      .poll(() => Promise.all([first, second, third].map((key) => chatWith(key))))
      .toEqual([gone, gone, 'served']);
  });

  test('may use only the models that every level allows, and an empty list allows none', async () => {
    const { id, key, sending } = await admin.createKey({ models: ['default', 'b'] }, 'lists/team/project');
    const listed = async () => (await (await gateway.get('/v1/models', sending)).json()).data.map((model) => model.id);
    await admin.json('limits', 'set', 'lists/team', '--models', 'm, retried');
    expect([await listed(), await chatWith(key), await chatWith(key, { model: 'b' })]).toEqual([
      ['m', 'default'],
      'served',
      'model_not_allowed',
    ]);
    await admin.json('keys', 'set', id, '--models', '');
    expect([await listed(), await chatWith(key)]).toEqual([[], 'model_not_allowed']);
    await admin.json('keys', 'set', id, '--unset', 'models');
    expect(await listed()).toEqual(['m', 'default', 'retried']);
  });

  test('takes its band and profile from the nearest level that has one, and sees them and its limits in /me', async () => {
    const { sending } = await admin.createKey({ rpm: 5, routing_profile: 'debug' }, 'bands/team/project');
    await admin.setLimits('bands', { band: 'bronze', budget: 100, period: 'day' });
    await admin.setLimits('bands/team', { band: 'gold' });
    expect(
      await gateway.recordOf(
        await gateway.chat({ model: 'retried' }, { headers: { ...sending.headers, 'x-llmgw-replica': 'spare' } }),
      ),
    ).toMatchObject({ band: 'gold' });
    expect(await (await gateway.get('/me', sending)).json()).toMatchObject({
      band: 'gold',
      levels: [
        { kind: 'key', rpm: { limit: 5, used: 1 }, budget: null },
        { name: 'project' },
        { name: 'team' },
        { kind: 'organisation', budget: { limit: 100, period: 'day' } },
      ],
    });
    expect((await fetch(`${gateway.url}/me`)).status).toBe(401);
  });

  test("under `isolate_cache`, sends its tenant's salt in place of the client's, and is not routed by another's prompts", async () => {
    const keys = await Promise.all(
      ['salt/a/1', 'salt/a/2', 'salt/b/1', 'salt/c/1'].map((project) => admin.createKey({}, project)),
    );
    for (const team of ['salt/a', 'salt/b']) await admin.setLimits(team, { isolate_cache: true });
    const decisions = [];
    for (const { sending } of keys) {
      const reply = await gateway.chat({ cache_salt: 'mine', messages: [{ content: 'x'.repeat(4000) }] }, sending);
      decisions.push(reply.headers.get('x-llmgw-cache-decision'));
    }
    const [a1, a2, b, c] = engine.received.map(({ body }) => JSON.parse(body).cache_salt);
    expect([a1.length, a1 === a2, a1 === b, c]).toEqual([43, true, false, undefined]);
    expect(decisions).toEqual(['miss_min_load', 'hit', 'miss_min_load', 'miss_min_load']);
  });
});

describe('usage', () => {
  test('is summed by any level, and names stay text in CSV', async () => {
    const name = '=cmd(), "x"; é';
    const { id, key } = await admin.call('POST', '/keys', { name, project: "use/o'neil/p" });
    const other = await admin.createKey({}, 'use/other/p');
    for (const [secret, model] of [
      [key, 'm'],
      [key, 'default'],
      [key, 'b'],
      [other.key, 'm'],
      ['sk-listed', 'm'],
    ])
      await chatWith(secret, { model });
    await expect.poll(() => admin.usage({ key: 'config:listed' })).toMatchObject({ units: 8 });

    const all = ['usage', '--period', 'all'];
    expect(await admin.json(...all, '--key', id)).toMatchObject({
      ...{ requests: 3, prompt_tokens: 15, completion_tokens: 9, cached_tokens: 0, units: 24 },
      rows: [
        { key: name, model: 'b', requests: 1 },
        { key: name, model: 'm', requests: 2 },
      ],
    });
    expect((await admin.ctl(...all, '--under', 'use', '--by', 'team')).stdout).toMatch(
      /use\/o'neil +3 .* 24\nuse\/other +1 .* 8\ntotal +4 .* 32\n$/,
    );
    expect((await admin.ctl(...all, '--under', "use/o'neil", '--by', 'key', '--csv')).stdout).toBe(
      `key,key_id,requests,estimated_requests,prompt_tokens,completion_tokens,cached_tokens,units\r\n"'=cmd(), ""x""; é",${id},3,0,15,9,0,24\r\n`,
    );
    expect(await admin.json('usage', '--period', '2021-02')).toMatchObject({
      from: '2021-02-01T00:00:00.000Z',
      to: '2021-03-01T00:00:00.000Z',
      requests: 0,
      rows: [],
    });
  });

  test('`request ID` tells of the wait, the replica, the retries and the tokens', async () => {
    const id = (await gateway.chat({ model: 'retried' })).headers.get('x-request-id');
    await expect.poll(() => admin.call('GET', `/requests/${id}`)).toMatchObject({ ending: 'completed' });
    expect(await admin.json('request', id)).toMatchObject({
      queue_ms: expect.any(Number),
      replica: 'spare',
      retries: 1,
      status: 200,
      prompt_tokens: 5,
      completion_tokens: 3,
    });
  });
});

describe('apply', () => {
  const apply = (text: string, ...flags: string[]) => {
    writeFileSync(join(gateway.folder.path, 't.yaml'), text);
    return admin.ctl('apply', '-f', join(gateway.folder.path, 't.yaml'), ...flags);
  };
  const file = (team: string, keys: string) =>
    `\ufefforgs:\r\n  - name: Ünï\r\n    teams:\r\n      - { name: 2024, ${team} projects: [{ name: p, keys: [${keys}] }] }\r\n`;

  test('shows the difference, makes it, and then finds none', async () => {
    const first = file(
      'rpm: "60", budget: 1_000,',
      `{ name: made }, { name: given, sha256: ${hashApiKey('sk-given')} }`,
    );
    expect((await apply(first, '--dry-run')).stdout).toBe(
      '+ org     Ünï\n+ team    Ünï/2024  rpm: 60, budget: 1000, period: month\n+ project Ünï/2024/p\n+ key     Ünï/2024/p/made\n+ key     Ünï/2024/p/given\nChanges that would be made: 5.\n',
    );
    expect(await chatWith('sk-given')).toBe('invalid_api_key');
    const [made] = /sk-llmgw-\w{43}/.exec((await apply(first)).stdout);
    expect([await chatWith(made), await chatWith('sk-given'), (await apply(first)).stdout]).toEqual([
      'served',
      'served',
      'Nothing differs.\n',
    ]);

    const second = file('rpm: 90,', '{ name: made }');
    expect((await apply(second)).stdout).toMatch(
      /^~ team +Ünï\/2024 +rpm: 60 → 90, budget: 1000 → unset.*does not list: 1\./s,
    );
    expect((await apply(second, '--prune')).stdout).toContain('- key     Ünï/2024/p/given');
    expect([await chatWith(made), await chatWith('sk-given'), await chatWith(gateway.key)]).toEqual([
      'served',
      'invalid_api_key',
      'served',
    ]);
    expect((await apply(first)).stderr).toBe(
      '`Ünï/2024/p/given` has the `sha256` of a revoked key; change or remove it\n',
    );
  });

  test('does not bring back a secret that was rotated out', async () => {
    const text = file('', `{ name: leaky, sha256: ${hashApiKey('sk-leaked')} }`);
    const { id } = JSON.parse((await apply(text, '--json')).stdout).changes.at(-1);
    const { key } = await admin.json('keys', 'rotate', id, '--overlap', '0');
    expect((await apply(text)).stderr).toContain('a secret that was rotated out');
    expect([await chatWith('sk-leaked'), await chatWith(key)]).toEqual(['invalid_api_key', 'served']);
  });

  test.each([
    [file('rmp: 1,', ''), /t\.yaml:4: unknown key `rmp`; did you mean `rpm`\?/],
    [file('models: ,', ''), /t\.yaml:4: .*models` must be a list/],
    [file('', '{ name: a }, { name: a }'), /t\.yaml:4: .*is already listed above/],
    ['', /t\.yaml:1: the file must list `orgs` or `models`/],
    [file('rpm: 1,', '{ name: a, band: glod }'), /`Ünï\/2024\/p\/a`: unknown band `glod`; did you mean `gold`\?/],
  ])('refuses a bad file and changes nothing: %#', async (text, message) => {
    const before = await admin.call('GET', '/status');
    expect(await apply(text, '--prune')).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(message) });
    expect(await admin.call('GET', '/status')).toEqual(before);
  });
});

describe('administration', () => {
  test("every change is in the audit log under its token's name, until that is revoked", async () => {
    const { token } = await admin.json('tokens', 'create', 'deployer');
    const deployer = new Admin({ ...gateway.announced, admin_token: token });
    await deployer.json('teams', 'create', 'audited/team', '--rpm', '1');
    await deployer.setLimits('audited/team', { rpm: 2 });
    const { id } = await deployer.createKey({}, 'audited/team/p');
    expect((await deployer.ctl('orgs', 'delete', 'audited')).stderr).toBe(
      '`audited` still has keys (1); revoke them first\n',
    );
    await deployer.call('POST', `/keys/${id}/revoke`);
    await deployer.json('projects', 'delete', 'audited/team/p');
    const entries = (await admin.json('audit', '--actor', 'deployer')).reverse();
    expect(entries.map(({ action }) => action).join(' ')).toBe(
      'org.create team.create team.update project.create key.create key.revoke project.delete',
    );
    expect(entries[2]).toMatchObject({ target: 'audited/team', details: { rpm: { from: 1, to: 2 } } });

    await admin.json('tokens', 'revoke', 'deployer');
    expect(await deployer.ctl('keys')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('token is not valid'),
    });
  });

  test('the OpenAPI document lists the routes, and each that is not marked as open refuses a caller without an admin token', async () => {
    const { openapi, paths } = await (await fetch(`${gateway.announced.admin}/api/v1/openapi.json`)).json();
    const routes = Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods).flatMap(([method, { security }]) => (security ? [] : [[method.toUpperCase(), path]])),
    );
    expect([openapi, routes.length]).toEqual(['3.1.0', 84]);
    for (const [method, path] of routes) {
      for (const headers of [{}, withKey(gateway.key).headers]) {
        expect(await verdictOf(fetch(gateway.announced.admin + path, { method, headers })), `${method} ${path}`).toBe(
          'invalid_token',
        );
      }
    }
  });

  test.each([
    ['POST', '/keys', { name: 'a\0b' }, '`name`: must be one line of 1 to 128 characters'],
    ['POST', '/keys', { name: 'k', project: 'a/b' }, 'give ORG/TEAM/PROJECT'],
    ['POST', '/keys', { name: 'k', project: 'a//c' }, '`project`: must be ORG'],
    ['POST', '/keys', { name: 'k', settings: { rpm: -1 } }, '`settings.rpm`'],
    ['POST', '/keys', { name: 'k', settings: { period: 'day' } }, 'give `budget` too'],
    ['POST', '/keys', { name: 'k', expires_at: '2020-01-01T00:00:00Z' }, 'already have expired'],
    [
      'PATCH',
      '/limits',
      { path: 'locl', set: { rpm: 1 } },
      'there is no org `locl` (`llmgw-ctl orgs create` makes one); did you mean `local`?',
    ],
    ['POST', '/orgs', { path: 'local' }, 'exists already'],
    ['GET', '/keys/%00', undefined, '`id`: must be one line'],
    ['GET', '/usage?by=teem', undefined, '`by.0`'],
    ['GET', '/requests/none', undefined, 'no request with that id'],
  ])('%s %s with %j is refused with its cause', async (method, path, body, message) => {
    const reply = await admin.send(method, path, body);
    expect([Math.floor(reply.status / 100), (await reply.json()).error.message]).toEqual([
      4,
      expect.stringContaining(message),
    ]);
  });

  test('an export that cannot be written fails', () => {
    const args = [packagePath('dist/control/ctl/main.js'), 'usage', '--csv', '--data-dir', gateway.folder.path];
    const { status, stderr } = spawnSync('sh', ['-c', '"$@" > /dev/full', 'sh', process.execPath, ...args], {
      encoding: 'utf8',
    });
    expect([status, stderr]).toEqual([1, expect.stringContaining('cannot write its result: ENOSPC')]);
  });

  test('llmgw-ctl finds a local `llmgw up` by its data folder, and says so when there is none', async () => {
    const run = async (folder: string) => {
      const command = Command.llmgw('llmgw-ctl', ['status', '--data-dir', folder], {
        LLMGW_ADMIN_URL: '',
        LLMGW_ADMIN_TOKEN: '',
      });
      return [await command.exited, command.stdout + command.stderr];
    };
    expect(await run(gateway.folder.path)).toEqual([0, expect.stringContaining('PICKER')]);
    expect(await run(join(gateway.folder.path, 'none'))).toEqual([1, expect.stringContaining('give --data-dir')]);
  });
});
