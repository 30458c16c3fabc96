import { once } from 'node:events';
import { createServer, type Server } from 'node:net';
import { type Address, cannotListen } from '../../common/address.js';
import type { Config } from '../../common/config/schema.js';

/**
 * A standby hangs up on pickers and agents. It holds their ports all the same, so that one that is taken shows at its start
 * and not in a failover. The result frees them.
 */
export async function holdPorts({ control, agent_listen }: Config): Promise<() => Promise<void>> {
  const hold = async (setting: string, address: Address): Promise<Server> => {
    const server = createServer((socket) => socket.destroy());
    await once(server.listen(address.port, address.host), 'listening').catch((cause: unknown) => {
      throw cannotListen(setting, address, cause);
    });
    return server;
  };
  const servers = [await hold('control.listen', control.listen), await hold('agent_listen', agent_listen)];
  return async () => {
    await Promise.all(servers.map((server) => once(server.close(), 'close')));
  };
}
