import { codeOf, UnavailableError } from '../../common/errors.js';
import type { Connection, Connections } from './connections.js';

const deposedState = 'LG001';

/** SQL for how a leader's transactions are named, up to the epoch. The table's id tells apart two schemas of one database. */
export const sessionPrefix = `'llmgw-control ' || 'leader'::regclass::oid || ' epoch '`;

/**
 * Lets nothing commit unless the lease still has this control's epoch. The check locks the lease against a takeover, and goes
 * to the server in one message with the commit, so a control that freezes never holds that lock.
 */
export function fenced(connections: Connections, epochOf: () => number | undefined): Connections {
  return {
    ...connections,
    async connect() {
      const [connection, epoch] = [await connections.connect(), epochOf()];
      return epoch === undefined ? connection : fence(connection, epoch);
    },
  };
}

function fence(connection: Connection, epoch: number): Connection {
  const name = `select set_config('application_name', ${sessionPrefix} || '${epoch}', true)`;
  const check = `do $$ begin
    perform from leader where epoch = ${epoch} for key share;
    if not found then raise sqlstate '${deposedState}'; end if;
  end $$`;
  let transaction: 'reading' | 'writing' | undefined;

  const run = (text: string): ReturnType<Connection['query']> =>
    connection.query(text, []).then(
      () => ({ rows: [] }),
      (cause: unknown) => {
        if (codeOf(cause) !== deposedState) throw cause;
        throw new UnavailableError('another control has become the leader, so this one stores nothing', { cause });
      },
    );

  const query: Connection['query'] = async (text, parameters) => {
    if (text === 'begin' || text.startsWith('start transaction')) {
      transaction = text.endsWith('read only') ? 'reading' : 'writing';
      return run(`${text}; ${name}`);
    }
    if (text === 'commit' || text === 'rollback') {
      const needsCheck = text === 'commit' && transaction === 'writing';
      transaction = undefined;
      return run(needsCheck ? `${check}; commit` : text);
    }
    if (transaction || /^\s*select\b/.test(text)) return connection.query(text, parameters);

    // A single statement that may write gets a transaction of its own.
    try {
      await query('begin', []);
      const result = await query(text, parameters);
      await query('commit', []);
      return result;
    } catch (error) {
      await query('rollback', []);
      throw error;
    }
  };
  return { query, release: () => connection.release() };
}
