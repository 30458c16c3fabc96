import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { UserError } from '../../common/errors.js';
import { freeAddress } from '../../deploy/local/ports.js';
import { RedisScript } from '../../picker/access/counters/redis.js';
import { ByHand } from '../harness/by-hand.js';
import { selfSigned } from '../harness/certificate.js';
import { Command } from '../harness/command.js';
import { forThisTest } from '../harness/lifetime.js';
import { Redis } from '../harness/redis.js';
import { RedisCluster, RedisSentinels } from '../harness/redis-groups.js';

const password = 'hunter2/@?';
const encoded = encodeURIComponent(password);
const models = [{ name: 'm', endpoints: [{ url: 'http://127.0.0.1:9' }] }];

/** What a picker's start makes of these settings: `works`, `outage: …`, or the message that it stops with. */
async function outcome(url: string, tls?: object): Promise<string> {
  const script = new RedisScript({ url, tls, timeoutMs: 30_000 });
  try {
    await script.check();
    await script.reserve({
      requestId: 'r',
      orgId: 'o',
      meters: [{ scopeId: 'k', rpm: 1 }],
      tokens: 0,
      costsMicros: [0n],
    });
    return 'works';
  } catch (error) {
    expect(error.message).not.toContain('hunter');
    return error instanceof UserError ? error.message : `outage: ${error.message}`;
  } finally {
    script.close();
  }
}

test.each(['redis-server', 'valkey-server'] as const)('%s with TLS, a user and a database', async (program) => {
  const [pair, stranger] = [selfSigned(), selfSigned()];
  const lines = [`user gw on >${password} ~llmgw:* +@read +@write +@scripting +@connection +time +info`];
  const redis = await forThisTest(Redis.start({ program, password: 'other', tls: pair, lines }));
  const [url, tls] = [`rediss://gw:${encoded}@${redis.address}`, { ca: pair.cert, ...pair }];
  expect(await outcome(`${url}/3`, tls)).toBe('works');
  expect(redis.call('info', 'keyspace').match(/^db\d+/gm)).toEqual(['db3']);

  expect(await outcome(`${url}/16`, tls)).toMatch(/^Redis at \S+ has no database 16;/);
  expect(await outcome(url.replace('2%', '3%'), tls)).toMatch(/^Redis refuses the picker \(WRONGPASS/);
  expect(await outcome(redis.url, tls)).toMatch(/^Redis refuses the picker \(NOAUTH it needs a password\)/);
  expect(await outcome(url, pair)).toMatch(/^Redis at \S+ has a certificate that is not trusted .*`redis.tls.ca`$/);
  expect(await outcome(url.replace('127.0.0.1', 'localhost'), tls)).toMatch(
    /^Redis at \S+ has a certificate for another name/,
  );
  // The server's alert can be lost to the reset that follows it.
  expect(await outcome(url, { ca: pair.cert, ...stranger })).toMatch(
    /wants a client certificate|check its TLS settings/,
  );
  expect(await outcome(url.replace('rediss', 'redis'))).toMatch(
    /^outage: .*if it uses TLS, begin its URL with `rediss`$/,
  );
});

test('sentinels with TLS and a password of their own, one of them down', async () => {
  const pair = selfSigned();
  const { url, sentinels, master } = await forThisTest(RedisSentinels.start({ password, tls: pair }, 'hunter9'));
  const tls = { ca: pair.cert, ...pair };
  await sentinels[0].kill();
  expect(await outcome(url.replace('/main', '/main/2'), tls)).toBe('works');
  expect(master.call('info', 'keyspace').match(/^db\d+/gm)).toEqual(['db2']);

  expect(await outcome(url.replace('/main', '/mian'), tls)).toMatch(/^Sentinel at \S+ knows no master by the name/);
  expect(await outcome(url.replace('hunter9', 'hunter8'), tls)).toMatch(/^Sentinel refuses .*`sentinel_password`/);
  expect(await outcome(url.replace('hunter2', 'hunter3'), tls)).toMatch(/^Redis refuses the picker \(WRONGPASS/);
  expect(await outcome(url, pair)).toMatch(/^Sentinel at \S+ has a certificate that is not trusted/);
  expect(await outcome(`rediss://:hunter9@${sentinels[1].address}`, tls)).toMatch(
    /^Redis at \S+ is a sentinel; .*`rediss\+sentinel:/,
  );
  expect(await outcome(`rediss+cluster://:${encoded}@${master.address}`, tls)).toMatch(
    /^Redis at \S+ is a plain server/,
  );
});

test('a cluster of Valkey with TLS and a password, one of whose seeds is down', async () => {
  const pair = selfSigned();
  const { url, nodes } = await forThisTest(RedisCluster.start({ program: 'valkey-server', password, tls: pair }));
  const tls = { ca: pair.cert, ...pair };
  expect(await outcome(url.replace('@', `@127.0.0.1:${(await freeAddress()).port},`), tls)).toBe('works');
  expect(await outcome(url.replace('hunter2', 'hunter3'), tls)).toMatch(/^Redis refuses the picker \(WRONGPASS/);
  expect(await outcome(url, pair)).toMatch(/^Redis at \S+ has a certificate that is not trusted/);
  expect(await outcome(`rediss://:${encoded}@${nodes[0].address}`, tls)).toMatch(
    /^Redis at \S+ is a node of a cluster; .*`rediss\+cluster:/,
  );
});

test.each(['redis://HOST', 'redis+sentinel://HOST/main', 'redis+cluster://HOST'])(
  '%s that is down is an outage',
  async (form) => {
    const url = form.replace('HOST', `127.0.0.1:${(await freeAddress()).port}`);
    expect(await outcome(url)).toMatch(/^outage: .*ECONNREFUSED/);
  },
);

test('`llmgw check` and a picker find `redis.tls` beside the config, and refuse it with a flag that has no TLS', async () => {
  const pair = selfSigned();
  const redis = await forThisTest(Redis.start({ tls: pair }));
  const tls = { ca: 'ca.pem', cert: 'cert.pem', key: 'key.pem' };
  const stack = await forThisTest(ByHand.prepare({ models, redis: { url: redis.url, tls } }));
  const beside = (name: string) => join(stack.folder.path, name);
  const run = async (...call: Parameters<typeof Command.llmgw>) => {
    const command = await forThisTest(Command.llmgw(...call));
    return [await command.exited, command.stderr];
  };
  copyFileSync(pair.cert, beside('cert.pem'));
  copyFileSync(pair.key, beside('key.pem'));
  writeFileSync(beside('ca.pem'), 'not a certificate');
  expect(await run('llmgw', ['check', stack.file])).toEqual([
    1,
    expect.stringMatching(/:\d+: `redis.tls` needs PEM files/),
  ]);

  copyFileSync(pair.cert, beside('ca.pem'));
  const args = ['--config', stack.file, '--data-dir', beside('other'), '--redis', `redis://${redis.address}`];
  expect(await run('llmgw-picker', args)).toEqual([
    1,
    expect.stringContaining('`redis.tls` has no effect on a URL without TLS'),
  ]);
  await stack.startPicker();
  await expect.poll(() => stack.metric('llmgw_redis_up')).toEqual([1]);
});
