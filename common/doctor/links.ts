// Tries the gRPC links between the services, with the certificates that they would use.
import { lookup } from 'node:dns/promises';
import { readFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { isIP } from 'node:net';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { type Address, formatAddress } from '../address.js';
import type { MutualTls } from '../config/schema.js';
import { codeOf, messageOf } from '../errors.js';
import { hangUpFix } from '../hang-up.js';
import { type Diagnosis, failure, fine, warning } from './diagnosis.js';

interface Link {
  /** Where the config lists the addresses. */
  readonly setting: string;
  readonly addresses: readonly Address[];
  readonly tls: MutualTls | undefined;
}

const limitMs = 3000;

export async function diagnosePickers(link: Link): Promise<Diagnosis[]> {
  return (await tryAll(link)).map(({ diagnosis }) => diagnosis);
}

/** A standby hangs up, as a leader does on a certificate that it refuses. So that is well only if another answers. */
export async function diagnoseControls(link: Link): Promise<Diagnosis[]> {
  const tries = await tryAll(link);
  const hasLeader = tries.some(({ diagnosis }) => diagnosis.result === 'ok');
  return tries.map(({ diagnosis, name, hungUp }) => {
    if (!hungUp) return diagnosis;
    return hasLeader
      ? fine(link.setting, `${name} hangs up, as a standby does`)
      : failure(link.setting, diagnosis.detail, hangUpFix(link.setting));
  });
}

interface Try {
  readonly name: string;
  readonly diagnosis: Diagnosis;
  readonly hungUp: boolean;
}

async function tryAll({ setting, addresses, tls }: Link): Promise<Try[]> {
  const failed = (name: string, error: unknown): Try => ({
    name,
    diagnosis: explain(setting, name, error),
    hungUp: /^(ECONNRESET|EPIPE)$/.test(codeOf(error) ?? ''),
  });
  const tryOne = (address: Address, host: string, isOneOfMany: boolean): Promise<Try> => {
    const name = formatAddress(address) + (isOneOfMany ? ` (${host})` : '');
    return greet({ ...address, host }, address.host, tls).then(
      () => ({ name, diagnosis: fine(setting, `${name} answers${tls ? ' over mTLS' : ''}`), hungUp: false }),
      (error: unknown) => failed(name, error),
    );
  };
  const tryName = async (address: Address): Promise<Try[]> => {
    const all = await lookup(address.host, { all: true, order: 'ipv4first' });
    const hosts = all.filter(({ family }) => family === all[0]?.family);
    return Promise.all(hosts.map((one) => tryOne(address, one.address, hosts.length > 1)));
  };
  const each = addresses.map((one) => tryName(one).catch((error: unknown) => [failed(formatAddress(one), error)]));
  return (await Promise.all(each)).flat();
}

/** A server sends its HTTP/2 settings only to a client that it has accepted. */
function greet(address: Address, certifiedName: string, tls: MutualTls | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    const session = connect(
      `${tls ? 'https' : 'http'}://${formatAddress(address)}`,
      tls && {
        ...{ ca: readFileSync(tls.ca), cert: readFileSync(tls.cert), key: readFileSync(tls.key) },
        servername: isIP(certifiedName) === 0 ? certifiedName : 'llmgw',
        checkServerIdentity: (_: string, certificate: PeerCertificate) =>
          checkServerIdentity(certifiedName, certificate),
      },
    );
    const giveUp = (code: string): void => reject(Object.assign(new Error(code), { code }));
    const timer = setTimeout(() => {
      giveUp('ETIMEDOUT');
      session.destroy();
    }, limitMs);
    session.on('error', reject).once('remoteSettings', () => {
      resolve();
      session.destroy();
    });
    session.once('close', () => {
      clearTimeout(timer);
      giveUp('ECONNRESET');
    });
  });
}

function explain(setting: string, name: string, error: unknown): Diagnosis {
  const code = codeOf(error) ?? '';
  const say = (detail: string, fix: string): Diagnosis => failure(setting, `${name} ${detail}`, fix);
  // A host is usually checked before its services are started.
  if (code === 'ECONNREFUSED') return warning(setting, `nothing listens at ${name}`, 'start the service there');
  if (/^(ENOTFOUND|EAI_)/.test(code)) return say('does not resolve', `add the name to DNS, or correct \`${setting}\``);
  if (/^(ETIMEDOUT|EHOSTUNREACH|ENETUNREACH)$/.test(code))
    return say('does not answer', 'check that its host is up, and open the port in the firewall');
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID')
    return say('has a certificate for other names', 'issue it one with this name: `llmgw-ctl cert issue-server`');
  if (/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/.test(code))
    return say('has a certificate that is not valid now', "issue it another, or set this host's clock");
  if (/CERT|^UNABLE_TO_/.test(code))
    return say('has a certificate from another authority', 'give both ends the same `ca`');
  if (/^(ECONNRESET|EPIPE)$/.test(code))
    return say('hangs up', "check that both ends use TLS or neither, and that it trusts this host's certificate");
  return say(`fails: ${messageOf(error).trim()}`, "check that this is the service's gRPC port, and both ends' TLS");
}
