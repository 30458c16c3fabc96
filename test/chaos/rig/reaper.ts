import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { packagePath } from '../../../common/package.js';

// Its input ends when the test's process does, however that ends. The second's wait lets the agents' locks go.
const script = `
while read -r line; do pids=$line; done
[ -z "$pids" ] && exit
kill -KILL $pids
sleep 1
exec "$@"`;

/** Ends the rig's processes if the test is killed before it can. Engines and frozen processes would outlive even a Ctrl-C. */
export class Reaper {
  readonly #shell;
  readonly #exited;

  constructor(agentFolders: readonly string[]) {
    const stopEngines = [process.execPath, packagePath('dist/agent/main.js'), 'stop-engines', '--work-dir'];
    this.#shell = spawn('sh', ['-c', script, 'reaper', ...stopEngines, ...agentFolders], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.#shell.stdin.on('error', () => {});
    this.#exited = once(this.#shell, 'exit');
  }

  /** Replaces the list, so that it never holds an id that another process may have been given since. */
  watch(pids: readonly number[]): void {
    this.#shell.stdin.write(`${pids.join(' ')}\n`);
  }

  async dismiss(): Promise<void> {
    this.#shell.stdin.end('\n');
    await this.#exited;
  }
}
