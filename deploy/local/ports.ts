import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { type Address, cannotListen } from '../../common/address.js';
import type { Config } from '../../common/config/schema.js';

interface PortChoice {
  /** From `--port`. */
  readonly port: number | undefined;
  /** True if no user chose the internal ports, so that one that is taken can give way to a free one. */
  readonly mayMoveInternal: boolean;
}

/** Returns the config with the ports to use, having checked them, since Envoy's own complaint is hard to read. */
export async function choosePorts(config: Config, { port, mayMoveInternal }: PortChoice): Promise<Config> {
  const internal = async (setting: string, address: Address): Promise<Address> => {
    if (port === 0) return freeAddress();
    return mayMoveInternal ? checked(setting, address).catch(freeAddress) : checked(setting, address);
  };
  const { listen, envoy, picker, control } = config;
  return {
    ...config,
    listen:
      port === 0
        ? { ...listen, port: (await freeAddress()).port }
        : await checked(port === undefined && !mayMoveInternal ? 'listen' : '--port', {
            ...listen,
            port: port ?? listen.port,
          }),
    envoy: {
      ...envoy,
      admin_listen: await internal('envoy.admin_listen', envoy.admin_listen),
      pickers: port === 0 ? undefined : envoy.pickers,
    },
    admin_listen: await internal('admin_listen', config.admin_listen),
    agent_listen: await internal('agent_listen', config.agent_listen),
    control: { ...control, listen: await internal('control.listen', control.listen) },
    picker: {
      ...picker,
      control: port === 0 ? undefined : picker.control,
      listen: await internal('picker.listen', picker.listen),
      metrics_listen: await internal('picker.metrics_listen', picker.metrics_listen),
    },
  };
}

async function checked(setting: string, address: Address): Promise<Address> {
  const server = createServer().listen(address.port, address.host);
  await once(server, 'listening').catch((cause: unknown) => {
    throw cannotListen(setting, address, cause);
  });
  await once(server.close(), 'close');
  return address;
}

/**
 * A free loopback port. It is left in TIME_WAIT, so for a minute the kernel gives it to no one else, while a server that
 * asks for it by number may still have it.
 */
export async function freeAddress(): Promise<Address> {
  const host = '127.0.0.1';
  const server = createServer((socket: Socket) => socket.end()).listen(0, host);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(connect(port, host).resume(), 'close');
  await once(server.close(), 'close');
  return { host, port };
}
