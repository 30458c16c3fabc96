// How each part is started: by itself, from its own files and flags, and with its own links to the others.
import { randomInt } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { loadConfig } from '../../../common/config/load.js';
import { demoNodes, writeDemoHardware } from '../../../deploy/local/demo-fleet.js';
import { freeAddress } from '../../../deploy/local/ports.js';
import { findEnvoy } from '../../../envoy/binary.js';
import { renderBootstrap } from '../../../envoy/bootstrap.js';
import { Command } from '../../harness/command.js';
import type { Network } from './network.js';
import { Part } from './part.js';

interface Site {
  readonly folder: string;
  readonly config: object;
  readonly network: Network;
  readonly databaseUrl: string;
  readonly redisUrl: string;
  readonly onChange: () => void;
}

export const nodes = demoNodes.slice(0, 3).map((node, i) => ({ ...node, id: `node-${i}` }));

const at = (port: number): string => `127.0.0.1:${port}`;

/** Each has a port for `main`, its chief service, and one for `admin`. Only control uses the third. */
function hostsOf(kind: string, count: number) {
  const free = async () => (await freeAddress()).port;
  return Promise.all(
    Array.from({ length: count }, async (_, i) => ({
      name: `${kind}-${i}`,
      ports: { main: await free(), admin: await free(), agents: await free() },
    })),
  );
}

export async function prepareHosts({ folder, config, network, databaseUrl, redisUrl, onChange }: Site) {
  const [controls, pickers, envoys] = [
    await hostsOf('control', 2),
    await hostsOf('picker', 3),
    await hostsOf('envoy', 2),
  ];
  const write = (name: string, text: string): string => (writeFileSync(join(folder, name), text), join(folder, name));
  const links = (from: string, to: typeof pickers, port: 'main' | 'agents' = 'main') =>
    Promise.all(to.map(({ name, ports }) => network.link(from, name, ports[port])));
  const linkedUrl = async (from: string, to: string, text: string): Promise<string> => {
    const url = new URL(text);
    url.host = await network.link(from, to, Number(url.port));
    return url.href;
  };
  const file = write('llmgw.yaml', stringify(config));

  const control = async ({ name, ports }) => {
    const args = [
      ...['--config', file, '--data-dir', join(folder, name), '--expect-nodes', `${nodes.length}`],
      ...['--listen', at(ports.main), '--admin-listen', at(ports.admin), '--agent-listen', at(ports.agents)],
      ...['--database', await linkedUrl(name, 'postgres', databaseUrl)],
    ];
    const launch = () => Command.llmgw('llmgw-control', args);
    return new Part({ name, launch, readyLine: 'control ready', port: ports.admin, restartsOn: 75 }, onChange);
  };

  const picker = async ({ name, ports }) => {
    const args = [
      ...['--config', file, '--data-dir', join(folder, name), '--redis', await linkedUrl(name, 'redis', redisUrl)],
      ...['--listen', at(ports.main), '--metrics-listen', at(ports.admin)],
      ...['--control', (await links(name, controls)).join()],
      ...['--peers', (await links(name, pickers)).join()],
    ];
    const launch = () => Command.llmgw('llmgw-picker', args);
    return new Part({ name, launch, readyLine: 'picker ready', port: ports.admin }, onChange);
  };

  const envoy = async ({ name, ports }) => {
    const own = {
      listen: at(ports.main),
      envoy: { admin_listen: at(ports.admin), pickers: await links(name, pickers) },
    };
    const loaded = await loadConfig(write(`${name}.yaml`, stringify({ ...config, ...own, redis: { url: redisUrl } })));
    const bootstrap = write(`${name}-bootstrap.yaml`, renderBootstrap(loaded.config));
    const program = await findEnvoy(console.error);
    const launch = () => new Command(program, ['-c', bootstrap, '--disable-hot-restart', '--concurrency', '1']);
    return new Part({ name, launch, readyLine: 'starting workers', port: ports.admin }, onChange);
  };

  // Below the ports that the kernel hands out.
  const enginePorts = randomInt(20_000, 32_000);
  const agent = async (node: (typeof nodes)[number], i: number) => {
    const { id: name } = node;
    mkdirSync(join(folder, name), { mode: 0o700 });
    const own = {
      ...(await writeDemoHardware(node, join(folder, name, 'hardware'))),
      ...{ node_id: name, work_dir: join(folder, name), address: '127.0.0.1', stop_timeout: '2s' },
      port_range: [enginePorts + 20 * i, enginePorts + 20 * i + 19],
    };
    const servers = await links(name, controls, 'agents');
    const args = ['--config', write(`${name}.yaml`, stringify(own)), '--server', servers.join()];
    const launch = () => Command.llmgw('llmgw-agent', args);
    return new Part({ name, launch, readyLine: 'registered with control' }, onChange);
  };

  return {
    controls: await Promise.all(controls.map(control)),
    pickers: await Promise.all(pickers.map(picker)),
    envoys: await Promise.all(envoys.map(envoy)),
    agents: await Promise.all(nodes.map(agent)),
    /** Where clients reach each Envoy. */
    gateways: Object.fromEntries(envoys.map(({ name, ports }) => [name, `http://${at(ports.main)}`])),
  };
}
