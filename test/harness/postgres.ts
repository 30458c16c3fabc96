import { chownSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pg from 'pg';
import { freeAddress } from '../../deploy/local/ports.js';
import { Command, scratchFolder } from './command.js';
import { findProgram } from './programs.js';

const nobody = 65_534;

/** A real PostgreSQL on loopback. */
export class Postgres {
  #command: Command | undefined;
  #databases = 0;
  readonly #folder = scratchFolder();
  /** It refuses to run as root. */
  readonly #user = process.getuid?.() === 0 ? { uid: nobody, gid: nobody, cwd: this.#folder.path } : {};

  private constructor(
    private readonly program: string,
    private readonly port: number,
  ) {}

  static async start(): Promise<Postgres> {
    const postgres = new Postgres(await findProgram('postgres'), (await freeAddress()).port);
    await postgres.#initialise();
    await postgres.restart();
    return postgres;
  }

  get pid(): number {
    return this.#command?.pid ?? NaN;
  }

  /** Returns the URL of a new, empty database. */
  async createDatabase(): Promise<string> {
    const [server, name] = [`postgres://llmgw:s3cret@127.0.0.1:${this.port}`, `test_${++this.#databases}`];
    await query(`${server}/postgres`, `create database ${name}`);
    return `${server}/${name}`;
  }

  /** As a crash does: it recovers from its log at the next start. */
  async kill(): Promise<void> {
    await this.#command?.stop('SIGQUIT');
  }

  async restart(): Promise<void> {
    await this.kill();
    const settings = ['listen_addresses=127.0.0.1', `port=${this.port}`, 'unix_socket_directories=', 'fsync=off'];
    const command = new Command(
      this.program,
      ['-D', this.#folder.path, ...settings.flatMap((one) => ['-c', one])],
      {},
      this.#user,
    );
    this.#command = command;
    await command.until(() => command.stderr.includes('ready to accept connections'));
  }

  async stop(): Promise<void> {
    await this.kill();
    this.#folder.remove();
  }

  async #initialise(): Promise<void> {
    if (this.#user.uid) chownSync(this.#folder.path, nobody, nobody);
    const flags = ['-D', this.#folder.path, '-U', 'llmgw', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
    const initdb = new Command(join(dirname(this.program), 'initdb'), flags, {}, this.#user);
    if ((await initdb.exited) !== 0) throw new Error(`initdb failed:\n${initdb.stderr}`);
  }
}

export async function query(url: string, text: string): Promise<Record<string, string>[]> {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}
