import { spawn } from 'node:child_process';

const reap = 'while read -r line; do pids=$line; done; [ -z "$pids" ] || kill -s TERM -- $pids';

/** Stops what was started, last first. */
export class Teardown {
  readonly #started: { readonly pids: readonly number[]; stop(): Promise<void> }[] = [];

  /** Ends the processes if this one dies first: tsx kills a script outright that is slow to take a signal. */
  readonly #reaper = spawn('sh', ['-c', reap], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] });

  /** A negative id stands for a group. */
  add(pids: readonly number[], stop: () => Promise<void>): void {
    this.#started.push({ pids, stop });
    this.#tellReaper();
  }

  async run(): Promise<void> {
    for (const { stop } of this.#started.toReversed()) {
      await stop();
      this.#started.pop();
      this.#tellReaper();
    }
    this.#reaper.stdin.end();
  }

  #tellReaper(): void {
    this.#reaper.stdin.write(`${this.#started.flatMap(({ pids }) => pids).join(' ')}\n`);
  }
}
