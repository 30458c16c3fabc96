// `ibping`, from infiniband-diags. It needs no IP over InfiniBand, but it does need to open /dev/infiniband/umad*.
import { setTimeout as sleep } from 'node:timers/promises';
import type { IbPing } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import { Tool } from '../discovery/tool.js';

const listenMs = 30_000;
const settleMs = 500;
const pingLimitMs = 10_000;

/** Answers pings on these ports for half a minute. */
export async function answerPings(program: string, ports: readonly string[]): Promise<void> {
  // It never ends by itself, and the agent may not be there to end it.
  const servers = ports.map((port) =>
    new Tool('timeout', 2 * listenMs).run(`${listenMs / 1000}`, program, '--Server', ...portFlags(port)),
  );
  const ended = await Promise.race([...servers, sleep(settleMs)]);
  if (ended?.failure) throw new Error(`${ended.failure.cause}; it comes with infiniband-diags, and needs root`);
}

/** By GUID, since a LID means some other port on another fabric. It exits with 0 whether or not there is an answer. */
export async function ping(program: string, { port, guid }: IbPing): Promise<string> {
  if (!/^0x[\da-f]{16}$/.test(guid)) throw new Error('the other port has no GUID');
  const { output, failure } = await new Tool(program, pingLimitMs).run('-c', '2', ...portFlags(port), '-G', guid);
  const time = /^Pong from .*time ([\d.]+ ms)/m.exec(output)?.[1];
  if (time === undefined) throw new Error(failure?.cause ?? 'no answer');
  return time;
}

function portFlags(port: string): string[] {
  const [hca = '', number = '1'] = port.split(':');
  return ['-C', hca, '-P', number];
}
