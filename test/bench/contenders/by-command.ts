import { randomUUID } from 'node:crypto';
import { addAbortListener } from 'node:events';
import { freeAddress } from '../../../deploy/local/ports.js';
import { Command, scratchFolder } from '../../harness/command.js';
import { type Contender, model, untilServing } from './contender.js';

/** Any gateway, started by a shell script in an empty folder. docs/performance.md lists the variables that it gets. */
export function byCommand(name: string, script: string, variables: NodeJS.ProcessEnv = {}): Contender {
  return {
    name,
    async start({ engineUrls, envoy, teardown, signal }) {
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
      const stop = async (): Promise<void> => {
        // It leads a group of its own, which is gone already if it failed to start.
        await new Command('kill', ['-KILL', '--', `-${command.pid}`]).exited;
        await command.exited;
        folder.remove();
      };
      // Ctrl-C does not reach that group, and a gateway may take minutes to start.
      const interrupt = addAbortListener(signal, () => void stop());
      // No listener runs if this process is killed outright. Only the teardown's reaper can end the group then.
      teardown.add([-command.pid], () => Promise.resolve());
      const target = { urls: [`http://127.0.0.1:${port}`], model, apiKey };
      return untilServing([command], { target, pids: { all: command.pid }, stop }).finally(() =>
        interrupt[Symbol.dispose](),
      );
    },
  };
}
