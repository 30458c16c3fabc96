// Tells a URL that is wrong from a Redis that is down. The client would retry either for ever, and hides why.
import { z } from 'zod';
import { type Address, formatAddress } from '../../../common/address.js';
import type { Login, RedisTarget } from '../../../common/config/redis-url.js';
import { codeOf, messageOf, UserError } from '../../../common/errors.js';

/** Runs the commands on a connection of their own, and gives the last one's reply. */
export type Ask = (address: Address, login: Login, ...commands: [string, ...string[]][]) => Promise<unknown>;

const modes = {
  standalone: { noun: 'a plain server', form: 'redis://HOST:PORT' },
  sentinel: { noun: 'a sentinel', form: 'redis+sentinel://HOST:PORT/MASTER' },
  cluster: { noun: 'a node of a cluster', form: 'redis+cluster://HOST:PORT' },
};

const hello = z.array(z.unknown()).transform((words) => words[words.indexOf('mode') + 1]);
const knownMode = hello.pipe(z.enum(['standalone', 'sentinel', 'cluster']));
const masterAddress = z.tuple([z.string(), z.coerce.number()]).nullable();

/** One good seed is enough. Otherwise this throws, and a `UserError` if waiting will not help. */
export async function checkTarget(target: RedisTarget, ask: Ask): Promise<void> {
  try {
    await Promise.any(target.seeds.map((seed) => checkSeed(target, seed, ask)));
  } catch (error) {
    const causes = (error as AggregateError).errors as Error[];
    throw causes.find((cause) => cause instanceof UserError) ?? new Error(causes.map(messageOf).join('; '));
  }
}

async function checkSeed(target: RedisTarget, seed: Address, ask: Ask): Promise<void> {
  const explained = (address: Address, role: 'Redis' | 'Sentinel') => (cause: unknown) => {
    throw explain(cause, role, formatAddress(address), target);
  };
  const isSentinel = target.mode === 'sentinel';
  const login = isSentinel ? target.sentinelLogin : target.login;
  const explainSeed = explained(seed, isSentinel ? 'Sentinel' : 'Redis');

  // Unlike INFO, HELLO is open to every user. A proxy may not know it.
  const greeting = await ask(seed, login, ['hello']).catch((cause: unknown) =>
    /^ERR (unknown command|wrong number)/.test(messageOf(cause)) ? undefined : explainSeed(cause),
  );
  const mode = knownMode.safeParse(greeting).data ?? target.mode;
  if (mode !== target.mode) {
    const form = modes[mode].form.replace('redis', target.isTls ? 'rediss' : 'redis');
    throw new UserError(`Redis at ${formatAddress(seed)} is ${modes[mode].noun}; write its URL as \`${form}\``);
  }
  if (target.mode === 'cluster') {
    await ask(seed, login, ['cluster', 'slots']).catch(explainSeed);
    return;
  }

  let server = seed;
  if (isSentinel) {
    const reply = await ask(seed, login, ['sentinel', 'get-master-addr-by-name', target.master]).catch(explainSeed);
    const found = masterAddress.parse(reply);
    if (!found) {
      throw new UserError(
        `Sentinel at ${formatAddress(seed)} knows no master by the name in the URL; \`SENTINEL MASTERS\` lists those it does`,
      );
    }
    server = { host: found[0], port: found[1] };
  }
  // The client would go on in database 0 if this one did not exist.
  const select: [string, string] = ['select', String(target.database)];
  if (isSentinel || target.database !== 0)
    await ask(server, target.login, ...(target.database === 0 ? [] : [select])).catch(explained(server, 'Redis'));
}

export function refusal(cause: unknown, role = 'Redis'): UserError | undefined {
  if (!/^(WRONGPASS|NOAUTH|NOPERM)/.test(messageOf(cause))) return undefined;
  const fix = role === 'Sentinel' ? '`sentinel_username` and `sentinel_password`' : 'the user and password';
  // This one goes on for lines about HELLO.
  const reason = messageOf(cause).replace(/^NOAUTH.*/s, 'NOAUTH it needs a password');
  return new UserError(`${role} refuses the picker (${reason}); check ${fix} in its URL`);
}

function explain(cause: unknown, role: string, address: string, { isTls, database }: RedisTarget): Error {
  const [code, message, server] = [codeOf(cause) ?? '', messageOf(cause).trim(), `${role} at ${address}`];
  const lasting = (text: string): UserError => new UserError(`${server} ${text}`);
  if (/^ERR_SSL_.*ALERT.*(CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)/.test(code))
    return lasting(`wants a client certificate that it trusts (${code}); check \`cert\` and \`key\` in \`redis.tls\``);
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID')
    return lasting(`has a certificate for another name (${message}); reach it by a name that the certificate has`);
  if (/^(CERT_HAS_EXPIRED|CERT_NOT_YET_VALID)$/.test(code))
    return lasting(`has a certificate that is not valid now (${message}); renew it, or correct this host's clock`);
  if (/CERT|^UNABLE_TO_|^INVALID_CA$/.test(code))
    return lasting(`has a certificate that is not trusted (${message}); name its authority in \`redis.tls.ca\``);
  if (code === 'ERR_SSL_WRONG_VERSION_NUMBER') return lasting('does not speak TLS; begin its URL with `redis`');
  if (message.startsWith('ERR DB index')) return lasting(`has no database ${database}; change the number in its URL`);

  // A port that differs on TLS just hangs up or stays silent, as a failing one does.
  const isMute = /^(ECONNRESET|EPIPE|ETIMEDOUT)$/.test(code) || message === 'Connection is closed.';
  const hint = isTls ? 'if it is up, check its TLS settings' : 'if it uses TLS, begin its URL with `rediss`';
  return refusal(cause, role) ?? new Error(`${server}: ${message || code}${isMute ? `; ${hint}` : ''}`);
}
