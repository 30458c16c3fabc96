// What is checked before an engine starts, since it would take minutes to say so itself.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { codeOf } from '../../common/errors.js';
import type { GpuFacts } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { Spec } from '../engines/adapter.js';

/** Returns their indices. */
export function checkGpus({ gpuUuids }: Spec, gpus: readonly GpuFacts[]): number[] {
  return gpuUuids.map((uuid) => {
    const gpu = gpus.find((one) => one.uuid === uuid);
    if (!gpu) throw new Error(`${uuid} is not on this node`);
    const [fault] = gpu.isForeign ? ['another program is using it'] : gpu.faults;
    if (fault) throw new Error(`GPU ${gpu.index} cannot be used: ${fault}`);
    return gpu.index;
  });
}

export async function checkPorts({ address, httpPort, rank, rendezvousPort }: Spec): Promise<void> {
  for (const port of rank === 0 && rendezvousPort > 0 ? [httpPort, rendezvousPort] : [httpPort]) {
    const server = createServer().listen(port, address);
    await once(server, 'listening').catch((cause: unknown) => {
      throw new Error(`port ${port} of ${address} cannot be used (${codeOf(cause) ?? ''})`, { cause });
    });
    await once(server.close(), 'close');
  }
}

export async function isRendezvousOpen({ leaderAddress, rendezvousPort }: Spec): Promise<boolean> {
  const socket = connect({ host: leaderAddress, port: rendezvousPort }).on('error', () => undefined);
  const opened = await once(socket, 'connect', { signal: AbortSignal.timeout(1000) }).catch(() => undefined);
  socket.destroy();
  return opened !== undefined;
}
