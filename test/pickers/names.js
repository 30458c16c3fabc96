// Loaded into a picker, in place of DNS: every name under `.test` has the addresses that a file lists at that moment.
import dns from 'node:dns/promises';
import { readFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { env } from 'node:process';

const { lookup } = dns;

dns.lookup = async (name, options) => {
  if (!name.endsWith('.test')) return lookup(name, options);
  const addresses = JSON.parse(readFileSync(env.LLMGW_TEST_ADDRESSES, 'utf8'));
  if (addresses.length === 0) throw new Error(`ENOTFOUND ${name}`);
  return addresses.map((address) => ({ address, family: 4 }));
};

syncBuiltinESMExports();
