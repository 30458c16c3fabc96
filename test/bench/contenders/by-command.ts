import { randomUUID } from 'node:crypto';
import { freeAddress } from '../../../deploy/local/ports.js';
import { Command, scratchFolder } from '../../harness/command.js';
import { type Contender, model, untilServing } from './contender.js';

/** Any gateway, started by a shell script in an empty folder. docs/performance.md lists the variables that it gets. */
export function byCommand(name: string, script: string, variables: NodeJS.ProcessEnv = {}): Contender {
  return {
    name,
    async start({ engineUrls, envoy }) {
      const [folder, { port }, apiKey] = [scratchFolder(), await freeAddress(), `sk-${randomUUID()}`];
      const env = {
        ...variables,
        BENCH_PORT: `${port}`,
        BENCH_SPARE_PORT: `${(await freeAddress()).port}`,
        BENCH_ENGINES: engineUrls.join(' '),
        BENCH_MODEL: model,
        BENCH_KEY: apiKey,
        BENCH_ENVOY: envoy,
      };
      const command = new Command('sh', ['-ec', script], env, { cwd: folder.path, detached: true });
      return untilServing([command], {
        target: { urls: [`http://127.0.0.1:${port}`], model, apiKey },
        pids: { all: command.pid },
        async stop() {
          // It leads a group of its own, which is gone already if it failed to start.
          await new Command('kill', ['-KILL', '--', `-${command.pid}`]).exited;
          await command.exited;
          folder.remove();
        },
      });
    },
  };
}
