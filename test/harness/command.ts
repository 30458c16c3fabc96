import { spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { packagePath } from '../../common/package.js';

const entries = {
  llmgw: 'dist/deploy/local/main.js',
  'llmgw-agent': 'dist/agent/main.js',
  'llmgw-control': 'dist/control/main.js',
  'llmgw-ctl': 'dist/control/ctl/main.js',
  'llmgw-picker': 'dist/picker/main.js',
  'llmgw-sim': 'dist/agent/sim/main.js',
};

/** A real process, with everything that it has printed. */
export class Command {
  stdout = '';
  stderr = '';
  readonly pid: number;
  /** Its exit code, once it and its output have ended. */
  readonly exited: Promise<number | null>;
  #isAlive = true;

  constructor(program: string, args: readonly string[], env: NodeJS.ProcessEnv = {}, options: SpawnOptions = {}) {
    const child = spawn(program, args, {
      ...options,
      env: { ...process.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    child.stdout.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    child.on('exit', () => (this.#isAlive = false));
    this.pid = child.pid ?? NaN;
    this.exited = once(child, 'close').then(([code]) => code);
  }

  static llmgw(name: keyof typeof entries, args: readonly string[], env?: NodeJS.ProcessEnv): Command {
    return new Command(process.execPath, [packagePath(entries[name]), ...args], env);
  }

  /** Waits for a condition, and fails at once if the process dies first. */
  async until(condition: () => unknown): Promise<void> {
    while (!(await condition())) {
      if (!this.#isAlive) throw new Error(`the process exited with ${await this.exited}:\n${this.stderr}`);
      await sleep(10);
    }
  }

  async firstJsonLine<Line>(): Promise<Line> {
    await this.until(() => this.stdout.includes('\n'));
    return JSON.parse(this.stdout.slice(0, this.stdout.indexOf('\n')));
  }

  stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | null> {
    if (this.#isAlive) process.kill(this.pid, signal);
    return this.exited;
  }
}

export function scratchFolder(): { path: string; remove(): void } {
  const path = mkdtempSync(join(tmpdir(), 'llmgw-test-'));
  return { path, remove: () => rmSync(path, { recursive: true, force: true }) };
}
