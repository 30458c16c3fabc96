import { createSocket } from 'node:dgram';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { networkInterfaces } from 'node:os';
import { type Address, isLoopback } from '../../common/address.js';
import { messageOf, UnavailableError, UserError } from '../../common/errors.js';
import { suggest } from '../../common/suggest.js';
import type { AgentConfig } from '../config.js';
import { readValue } from './sysfs.js';

export interface Network {
  /** Where pickers and other nodes reach this node's engines. */
  readonly address: string;
  readonly interfaceName: string | undefined;
}

/** As configured, or else the address from which control is reached. */
export async function findNetwork({ address: given, mgmt_interface, server }: AgentConfig): Promise<Network> {
  const all = Object.entries(networkInterfaces()).flatMap(([name, infos = []]) =>
    infos.map((info) => ({ name, ...info })),
  );
  const named = all.filter(({ name, scopeid }) => name === mgmt_interface && !scopeid);
  if (mgmt_interface !== undefined && named.length === 0) {
    const advice = suggest(mgmt_interface, [...new Set(all.map(({ name }) => name))]);
    throw new UserError(`\`mgmt_interface\`: this host has no address on \`${mgmt_interface}\`; ${advice}`);
  }
  // All of 127/8 is the host's, though no interface lists it.
  if (given !== undefined && !given.startsWith('127.') && !all.some(({ address }) => address === given))
    throw new UserError(
      `\`address\`: this host does not have ${given}; ${suggest(
        given,
        all.map(({ address }) => address),
      )}`,
    );
  const address =
    given ?? (named.find(({ family }) => family === 'IPv4') ?? named[0])?.address ?? (await routeToAny(server));
  return { address, interfaceName: mgmt_interface ?? all.find((one) => one.address === address)?.name };
}

/** A control on this host is reached over loopback, which is of no use to the others. */
async function routeToAny(servers: readonly Address[]): Promise<string> {
  const tries = await Promise.allSettled(servers.map(routeTo));
  const found = tries.flatMap((one) => (one.status === 'fulfilled' ? one.value : []));
  const address = found.find((host) => !isLoopback({ host, port: 0 })) ?? found[0];
  if (address === undefined) throw tries.find((one) => one.status === 'rejected')?.reason;
  return address;
}

/** Connecting a UDP socket chooses a route, and sends nothing. */
async function routeTo({ host, port }: Address): Promise<string> {
  try {
    const { address, family } = await lookup(host, { order: 'ipv4first' });
    const socket = createSocket(family === 6 ? 'udp6' : 'udp4').unref();
    socket.connect(port, address);
    await once(socket, 'connect');
    const local = socket.address().address;
    socket.close();
    return local;
  } catch (cause) {
    throw new UnavailableError(`there is no route to ${host} (${messageOf(cause)}); check \`server\``, { cause });
  }
}

export async function listeningPorts({ first, last }: AgentConfig['port_range']): Promise<number[]> {
  const tables = await Promise.all(['tcp', 'tcp6'].map((name) => readValue('/proc/net', name)));
  // 0A is the state LISTEN.
  const rows = [...tables.join('\n').matchAll(/^\s*\d+: [\dA-F]+:([\dA-F]{4}) \S+ 0A /gm)];
  const ports = new Set(rows.map(([, port = '']) => parseInt(port, 16)));
  return [...ports].filter((port) => port >= first && port <= last).sort((a, b) => a - b);
}
