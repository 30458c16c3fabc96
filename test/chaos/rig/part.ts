import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from '../../harness/command.js';
import { waitUntil } from '../wait.js';

interface Recipe {
  readonly name: string;
  readonly launch: () => Command;
  /** What it logs once it has started. */
  readonly readyLine: string;
  /** The port of its metrics. */
  readonly port?: number;
  /** The exit code with which it asks its supervisor for a restart. */
  readonly restartsOn?: number;
}

type Labels = Record<string, string>;

/** One service on its host, through all its restarts. */
export class Part {
  readonly name: string;
  /** Exits that nobody asked for. */
  readonly crashes: string[] = [];
  readonly #lives: Command[] = [];
  #running: Command | undefined;
  #isWanted = false;

  constructor(
    private readonly recipe: Recipe,
    private readonly onChange: () => void,
  ) {
    this.name = recipe.name;
  }

  get pid(): number | undefined {
    return this.#running?.pid;
  }

  get log(): string {
    return this.#lives.map(({ stderr }) => stderr).join('');
  }

  get url(): string {
    return `http://127.0.0.1:${this.recipe.port}`;
  }

  /** Does nothing to one that runs. */
  async start(): Promise<void> {
    this.#isWanted = true;
    this.#launch();
    await waitUntil(`${this.name} has started`, () => {
      if (!this.#running) throw new Error(this.#lives.at(-1)?.stderr);
      return this.#running.stderr.includes(this.recipe.readyLine);
    });
  }

  async stop(signal: 'SIGKILL' | 'SIGTERM'): Promise<number | null | undefined> {
    this.#isWanted = false;
    return this.#running?.stop(signal);
  }

  async get(path: string): Promise<string> {
    const response = await fetch(this.url + path, { signal: AbortSignal.timeout(10_000) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${this.name} answers ${path} with ${response.status}`);
    return text;
  }

  /** Returns a way to sum the series that have a name and labels. A name that does not exist throws, so it cannot pass for 0. */
  async metrics(): Promise<(name: string, labels?: Labels) => number> {
    const text = await this.get('/metrics');
    return (name, labels = {}) => {
      if (!text.includes(`# TYPE ${name} `)) throw new Error(`${this.name} has no metric ${name}`);
      return [...text.matchAll(new RegExp(`^${name}(\\{.*\\})? (\\S+)$`, 'gm'))]
        .filter(([, own = '']) => Object.entries(labels).every(([key, value]) => own.includes(`${key}="${value}"`)))
        .reduce((sum, [, , value]) => sum + Number(value), 0);
    };
  }

  async metric(name: string, labels?: Labels): Promise<number> {
    return (await this.metrics())(name, labels);
  }

  #launch(): void {
    if (this.#running || !this.#isWanted) return;
    const command = (this.#running = this.recipe.launch());
    this.#lives.push(command);
    this.onChange();
    void command.exited.then(async (code) => {
      this.#running = undefined;
      this.onChange();
      if (!this.#isWanted) return;
      if (code === this.recipe.restartsOn) await sleep(1000).then(() => this.#launch());
      else this.crashes.push(`${this.name} exited with ${code}: ${command.stderr.slice(-2000)}`);
    });
  }
}
