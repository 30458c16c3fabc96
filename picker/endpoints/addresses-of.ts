import { lookup } from 'node:dns/promises';

/** As in Envoy, a name's IPv6 addresses count only if it has no others. An Envoy without IPv6 could use no list that had one. */
export async function addressesOf(name: string): Promise<string[]> {
  const all = await lookup(name, { all: true });
  const ipv4 = all.filter(({ family }) => family === 4);
  return (ipv4.length > 0 ? ipv4 : all).map(({ address }) => address);
}
