import pg from 'pg';
import { codeOf, messageOf, UnavailableError, UserError } from '../../common/errors.js';
import type { Connections } from './connections.js';

const connectLimitMs = 5000;

/** A broken connection, a lack of resources, or a server that is starting or stopping. */
const passingStates = /^(08|53|57P|25006)/;

/** Every call has a deadline of our own, since a frozen server keeps its sockets open. */
export function openPostgres(url: string, { max, queryLimitMs }: { max: number; queryLimitMs: number }): Connections {
  const { host, pathname } = new URL(url);
  const name = `the database at ${host}${pathname}`;
  const pool = new pg.Pool({
    connectionString: url,
    max,
    connectionTimeoutMillis: connectLimitMs,
    query_timeout: queryLimitMs,
    application_name: 'llmgw-control',
  });
  // An idle connection that breaks is simply dropped, and a busy one fails its query.
  pool.on('error', () => undefined).on('connect', (client) => client.on('error', () => undefined));
  const isOutage = (error: unknown): boolean =>
    !(error instanceof pg.DatabaseError) || passingStates.test(error.code ?? '');
  const outage = (cause: unknown): Error =>
    new UnavailableError(`cannot reach ${name}: ${messageOf(cause) || (codeOf(cause) ?? '')}`, { cause });

  return {
    name,
    end: () => pool.end(),
    async connect() {
      const client = await pool.connect().catch((cause: unknown) => {
        throw isOutage(cause)
          ? outage(cause)
          : new UserError(`cannot use ${name}: ${messageOf(cause)}; check its URL`, { cause });
      });
      // It may be inside a transaction that no one will end, so it must not be used again.
      let broken: Error | undefined;
      return {
        release: () => client.release(broken),
        async query(text, parameters) {
          if (broken) throw broken;
          return client.query(text, [...parameters]).catch((error: unknown) => {
            throw isOutage(error) ? (broken = outage(error)) : error;
          });
        },
      };
    },
  };
}
