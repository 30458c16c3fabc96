import { isIP } from 'node:net';
import { messageOf, UserError } from './errors.js';

export interface Address {
  /** An IP address without brackets, or a host name. */
  readonly host: string;
  readonly port: number;
}

/** Reads `host:port`, `[::1]:port` or `:port`, which means every interface. */
export function parseAddress(text: string): Address | undefined {
  const match = /^(?:\[([\da-f:.]+)\]|([\w.-]*)):(\d{1,5})$/i.exec(text);
  if (!match) return undefined;
  const [, ipv6, name, digits] = match;
  const port = Number(digits);
  if (port < 1 || port > 65535 || (ipv6 !== undefined && isIP(ipv6) !== 6)) return undefined;
  const host = ipv6 ?? name ?? '';
  return { host: host === '' ? '0.0.0.0' : host === 'localhost' ? '127.0.0.1' : host, port };
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/** The only form in which Envoy takes an engine's address. */
export function isIpAndPort(text: string): boolean {
  const address = parseAddress(text);
  return address !== undefined && isIP(address.host) !== 0 && formatAddress(address) === text;
}

export function addressOfUrl(url: string): Address {
  const { protocol, hostname, port } = new URL(url);
  return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || (protocol === 'https:' ? 443 : 80)) };
}

export function isLoopback({ host }: Address): boolean {
  return host === '::1' || (isIP(host) === 4 && host.startsWith('127.'));
}

/** Where a process on the same host reaches a listener, which may be bound to every interface. */
export function locally({ host, port }: Address): Address {
  return { host: host === '0.0.0.0' ? '127.0.0.1' : host === '::' ? '::1' : host, port };
}

export function cannotListen(setting: string, address: Address, cause: unknown): UserError {
  const message = messageOf(cause);
  const reason = message.includes('EADDRINUSE') ? 'another process has that port' : message;
  return new UserError(`cannot listen on ${formatAddress(address)}: ${reason}; change \`${setting}\``, { cause });
}
