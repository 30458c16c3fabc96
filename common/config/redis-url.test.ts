import { expect, test } from 'vitest';
import { parseConfig } from './load.js';
import { parseRedisUrl, redisUrl } from './redis-url.js';

test.each([
  ['redis://cache', { mode: 'standalone', isTls: false, seeds: [{ host: 'cache', port: 6379 }], database: 0 }],
  ['rediss://u:p%2F:@w@[::1]:7/3', { isTls: true, login: { username: 'u', password: 'p/:@w' }, database: 3 }],
  ['valkeys://:pw@localhost/', { isTls: true, login: { username: undefined }, seeds: [{ host: 'localhost' }] }],
  ['redis+cluster://a:7000,[::1]/0', { mode: 'cluster', seeds: [{ port: 7000 }, { host: '::1', port: 6379 }] }],
  [
    'rediss+sentinel://:pw@a,b:1/main/2?sentinel_username=s&sentinel_password=a+b%26',
    {
      mode: 'sentinel',
      isTls: true,
      seeds: [{ port: 26379 }, { port: 1 }],
      master: 'main',
      database: 2,
      login: { password: 'pw' },
      sentinelLogin: { username: 's', password: 'a+b&' },
    },
  ],
])('%s is understood', (url, target) => {
  expect(parseRedisUrl(url)).toMatchObject(target);
});

test.each([
  ['http://:hunter2@a', 'begins with `redis://`'],
  ['redis://:hunter2/x@a', 'percent-encoded'],
  ['redis://:hunter2#@a', 'percent-encoded'],
  ['redis://:hunter2%@a', 'percent-encoded'],
  ['redis://user:hunter2', '`HOST:PORT`'],
  ['redis://:hunter2@', '`HOST:PORT`'],
  ['redis://:hunter2@a:65536', 'port from 1 to 65535'],
  ['redis://:hunter2@a,b', 'several hosts'],
  ['redis://a/hunter2', 'database number'],
  ['redis://a?password=hunter2', 'options after `?` only'],
  ['redis+cluster://:hunter2@a,b/1', 'no database number but 0'],
  ['redis+cluster://:hunter2@a,,b', '`HOST:PORT`'],
  [`redis+cluster://${'a,'.repeat(16)}a`, 'at most 16 hosts'],
  ['redis+sentinel://:hunter2@a', 'name the master'],
  ['redis+sentinel://a/main?hunter2', 'only `sentinel_username=…`'],
  [`redis://:${'hunter2'.repeat(600)}@a`, 'at most 4,096'],
])('a bad URL is refused with its cause and without its password: %#', (url, cause) => {
  const message = redisUrl.safeParse(url).error?.issues[0].message;
  expect(message).toContain(cause);
  expect(message).not.toContain('hunter2');
});

const load = (redis: string) =>
  parseConfig('/etc/llmgw/a.yaml', `redis: ${redis}\nmodels: [{name: m, endpoints: [{url: "http://a:1"}]}]`).config
    .redis;

test('`redis.tls` has paths relative to the file, a whole pair or none, and no URL without TLS', () => {
  expect(load('{tls: {ca: ca.pem}}').tls).toEqual({ ca: '/etc/llmgw/ca.pem' });
  expect(() => load('{url: "rediss://a", tls: {cert: c}}')).toThrow(':1: `redis.tls` must have both `cert` and `key`');
  expect(() => load('{url: "redis://a", tls: {ca: c}}')).toThrow(':1: `redis.tls` has no effect on a URL without TLS');
});
