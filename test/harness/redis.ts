import { execFileSync } from 'node:child_process';
import { dirname, join } from 'node:path';
import { freeAddress } from '../../deploy/local/ports.js';
import { Command, scratchFolder } from './command.js';
import { findProgram } from './programs.js';

/** A real Redis on loopback. It saves only when told to. */
export class Redis {
  #command: Command | undefined;
  readonly #folder = scratchFolder();

  private constructor(
    private readonly program: string,
    private readonly port: number,
  ) {}

  static async start(): Promise<Redis> {
    const redis = new Redis(await findProgram('redis-server'), (await freeAddress()).port);
    await redis.restart();
    return redis;
  }

  get url(): string {
    return `redis://127.0.0.1:${this.port}`;
  }

  call(...words: string[]): string {
    return execFileSync(join(dirname(this.program), 'redis-cli'), ['-p', `${this.port}`, ...words], {
      encoding: 'utf8',
    }).trim();
  }

  /** SIGSTOP leaves its sockets open. */
  signal(signal: 'SIGSTOP' | 'SIGCONT'): void {
    process.kill(this.#command?.pid ?? NaN, signal);
  }

  async kill(): Promise<void> {
    await this.#command?.stop('SIGKILL');
  }

  async restart(): Promise<void> {
    await this.kill();
    const command = new Command(this.program, [
      '--bind',
      '127.0.0.1',
      '--port',
      `${this.port}`,
      '--save',
      '',
      '--dir',
      this.#folder.path,
    ]);
    this.#command = command;
    await command.until(() => command.stdout.includes('Ready to accept connections'));
  }

  async stop(): Promise<void> {
    await this.kill();
    this.#folder.remove();
  }
}
