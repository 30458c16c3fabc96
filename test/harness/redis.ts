import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { freeAddress } from '../../deploy/local/ports.js';
import { Command, scratchFolder } from './command.js';
import { findProgram } from './programs.js';
import { sendSignal } from './signal.js';

export interface RedisSettings {
  readonly program?: 'redis-server' | 'valkey-server';
  readonly password?: string;
  /** A self-signed pair. The server then speaks only TLS, and wants the same certificate of its clients. */
  readonly tls?: { readonly cert: string; readonly key: string };
  readonly isSentinel?: boolean;
  /** More lines for its config file. */
  readonly lines?: readonly string[];
}

/** A real Redis or Valkey on loopback. It saves only when told to. */
export class Redis {
  #command: Command | undefined;
  readonly #folder = scratchFolder();
  readonly #file = join(this.#folder.path, 'redis.conf');

  private constructor(
    private readonly program: string,
    readonly port: number,
    private readonly settings: RedisSettings,
  ) {}

  static async start(settings: RedisSettings = {}): Promise<Redis> {
    const { program = 'redis-server', password, tls, isSentinel, lines = [] } = settings;
    const redis = new Redis(await findProgram(program), (await freeAddress()).port, settings);
    const config = ['bind 127.0.0.1', `dir ${redis.#folder.path}`, `port ${tls ? 0 : redis.port}`, ...lines];
    if (!isSentinel) config.push('save ""', 'repl-diskless-sync-delay 0');
    if (password) config.push(`requirepass "${password}"`, ...(isSentinel ? [] : [`masterauth "${password}"`]));
    if (tls) {
      config.push(`tls-port ${redis.port}`, 'tls-replication yes', 'tls-cluster yes');
      config.push(`tls-cert-file ${tls.cert}`, `tls-key-file ${tls.key}`, `tls-ca-cert-file ${tls.cert}`);
    }
    writeFileSync(redis.#file, `${config.join('\n')}\n`);
    await redis.restart();
    return redis;
  }

  get pid(): number {
    return this.#command?.pid ?? NaN;
  }

  get address(): string {
    return `127.0.0.1:${this.port}`;
  }

  /** Without a password. */
  get url(): string {
    return `redis${this.settings.tls ? 's' : ''}://${this.address}`;
  }

  call(...words: string[]): string {
    const { program = 'redis-server', password, tls } = this.settings;
    const access = [
      ...(password ? ['--no-auth-warning', '-a', password] : []),
      ...(tls ? ['--tls', '--cacert', tls.cert, '--cert', tls.cert, '--key', tls.key] : []),
    ];
    const cli = join(dirname(this.program), program.replace('server', 'cli'));
    return execFileSync(cli, ['-p', `${this.port}`, ...access, ...words], { encoding: 'utf8', timeout: 30_000 }).trim();
  }

  /** SIGSTOP leaves its sockets open. */
  signal(signal: 'SIGSTOP' | 'SIGCONT'): void {
    sendSignal(this.pid, signal);
  }

  async kill(): Promise<void> {
    await this.#command?.stop('SIGKILL');
  }

  async restart(): Promise<void> {
    await this.kill();
    const command = new Command(this.program, [this.#file, ...(this.settings.isSentinel ? ['--sentinel'] : [])]);
    this.#command = command;
    await command.until(() => /Ready to accept connections|Sentinel ID is/.test(command.stdout));
  }

  async stop(): Promise<void> {
    await this.kill();
    this.#folder.remove();
  }
}
