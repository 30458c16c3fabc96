// An engine on several nodes, as far as its supervisors can tell: it starts only when all have met, and ends when one goes.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

export interface Group {
  readonly nnodes: number;
  readonly nodeRank: number;
  readonly masterAddr: string;
  readonly masterPort: number;
  readonly loadMs: number;
}

/** Resolves when the group is whole. `broken` resolves when it no longer is. */
export async function joinGroup(group: Group): Promise<{ broken: Promise<unknown> }> {
  const peers = group.nnodes === 1 ? [] : group.nodeRank === 0 ? await gatherWorkers(group) : [await findLeader(group)];
  const closings = peers.map(
    (peer) => new Promise((resolve) => (peer.closed ? resolve(0) : peer.on('close', resolve))),
  );
  return { broken: Promise.race(closings) };
}

/** A worker says something. A connection that only tests the port does not. */
function gatherWorkers({ nnodes, masterAddr, masterPort }: Group): Promise<Socket[]> {
  return new Promise((resolve, reject) => {
    const workers: Socket[] = [];
    const greet = (socket: Socket): void => {
      socket.on('error', () => undefined).once('data', () => workers.push(socket) === nnodes - 1 && resolve(workers));
    };
    createServer(greet).on('error', reject).listen(masterPort, masterAddr);
  });
}

async function findLeader({ nodeRank, masterAddr, masterPort }: Group): Promise<Socket> {
  for (;;) {
    const socket = connect(masterPort, masterAddr).on('error', () => undefined);
    socket.write(`${nodeRank}\n`);
    if (await once(socket, 'connect').catch(() => undefined)) return socket.resume();
    await sleep(100);
  }
}
