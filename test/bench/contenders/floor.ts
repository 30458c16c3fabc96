import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { formatAddress } from '../../../common/address.js';
import { loadConfig } from '../../../common/config/load.js';
import { packagePath } from '../../../common/package.js';
import { freeAddress } from '../../../deploy/local/ports.js';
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

    const script = packagePath('test/bench/contenders/do-nothing-picker.ts');
    const picker = new Command(process.execPath, [...process.execArgv, '--no-memory-reducer', script, file]);
    const proxy = new Command(envoy, envoyFlags(renderBootstrap((await loadConfig(file)).config)));
    const running = await untilServing([picker, proxy], {
      target: { urls: [`http://${listen}`], model },
      pids: { picker: picker.pid, envoy: proxy.pid },
      stop: () => Promise.all([picker.stop(), proxy.stop()]).then(folder.remove),
    });
    const stats = await fetch(`http://${ports.envoy.admin_listen}/stats?filter=clear_route_cache_ignored`);
    if (/: 0$/m.test(await stats.text())) return running;
    await running.stop();
    throw new Error("Envoy did not take the route that the floor's picker named, and so does less than for llmgw");
  },
};
