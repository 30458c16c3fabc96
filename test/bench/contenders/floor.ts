import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { formatAddress } from '../../../common/address.js';
import { loadConfig } from '../../../common/config/load.js';
import { packagePath } from '../../../common/package.js';
import { freeAddress } from '../../../deploy/local/ports.js';
import { EnvoyAdmin } from '../../../envoy/admin.js';
import { renderBootstrap } from '../../../envoy/bootstrap.js';
import { Command, scratchFolder } from '../../harness/command.js';
import { type Contender, envoyFlags, model, otherModel, untilServing } from './contender.js';

/** The least that llmgw's design can cost: its own Envoy, with a picker in Node that does nothing. */
export const floor: Contender = {
  name: 'floor',
  async start({ engineUrls, otherEngineUrl, envoy }) {
    const free = async (): Promise<string> => formatAddress(await freeAddress());
    const [folder, listen] = [scratchFolder(), await free()];
    const file = join(folder.path, 'llmgw.yaml');
    const models = [{ name: model, endpoints: engineUrls.map((url) => ({ url })) }];
    if (otherEngineUrl) models.push({ name: otherModel, endpoints: [{ url: otherEngineUrl }] });
    const ports = { listen, picker: { listen: await free() }, envoy: { admin_listen: await free() } };
    writeFileSync(file, JSON.stringify({ ...ports, models }));
    const { config } = await loadConfig(file);

    const script = packagePath('test/bench/contenders/do-nothing-picker.ts');
    const picker = new Command(process.execPath, [...process.execArgv, '--no-memory-reducer', script, file]);
    const proxy = new Command(envoy, envoyFlags(renderBootstrap(config)));
    const running = await untilServing([picker, proxy], {
      target: { urls: [`http://${listen}`], model },
      pids: { picker: picker.pid, envoy: proxy.pid },
      stop: () => Promise.all([picker.stop(), proxy.stop()]).then(folder.remove),
    });
    await requireRerouting(new EnvoyAdmin(config.envoy.admin_listen)).catch(async (error: unknown) => {
      await running.stop();
      throw error;
    });
    return running;
  },
};

async function requireRerouting(admin: EnvoyAdmin): Promise<void> {
  const [ignored] = await admin.stats('clear_route_cache_ignored');
  if (ignored !== 0)
    throw new Error("Envoy did not take the route that the floor's picker named, and so does less than for llmgw");
}
