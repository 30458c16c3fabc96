import { type ChildProcess, spawn } from 'node:child_process';
import { codeOf } from '../../common/errors.js';

export interface ToolResult {
  /** Also after a failure: with one card lost, nvidia-smi still lists the others. */
  readonly output: string;
  readonly failure?: { readonly kind: 'missing' | 'hung' | 'failed'; readonly cause: string };
}

const maxOutputLength = 64 * 2 ** 20;

/** A program that may be missing, or may hang in a driver where not even SIGKILL reaches it. */
export class Tool {
  /** A run that was killed and has not ended. More would only pile up behind it. */
  #stuck: ChildProcess | undefined;

  constructor(
    private readonly program: string,
    private readonly limitMs: number,
    private readonly env: NodeJS.ProcessEnv = process.env,
  ) {}

  /** Never rejects, and never waits beyond the limit. */
  run(...args: string[]): Promise<ToolResult> {
    const hung = { kind: 'hung', cause: `${this.program} gave no answer within ${this.limitMs / 1000} s` } as const;
    if (this.#stuck?.exitCode === null && this.#stuck.signalCode === null)
      return Promise.resolve({ output: '', failure: hung });
    return new Promise((resolve) => {
      const child = spawn(this.program, args, {
        stdio: ['ignore', 'pipe', 'pipe'],
        env: { ...this.env, LC_ALL: 'C' },
      });
      let [output, errors] = ['', ''];
      child.stdout
        .setEncoding('utf8')
        .on('data', (text: string) => (output += output.length < maxOutputLength ? text : ''));
      child.stderr.setEncoding('utf8').on('data', (text: string) => (errors = (errors + text).slice(0, 1000)));

      const timer = setTimeout(() => {
        child.kill('SIGKILL');
        this.#stuck = child;
        for (const stream of [child.stdout, child.stderr]) stream.destroy();
        child.unref();
        resolve({ output: '', failure: hung });
      }, this.limitMs);
      const finish = (failure?: ToolResult['failure']): void => {
        clearTimeout(timer);
        resolve({ output, failure });
      };
      child.on('error', (error) =>
        finish({
          kind: codeOf(error) === 'ENOENT' ? 'missing' : 'failed',
          cause: `cannot run ${this.program} (${codeOf(error) ?? error.message})`,
        }),
      );
      child.on('close', (code, signal) => {
        // nvidia-smi writes its complaints to stdout, among its rows.
        const lines = `${errors}\n${output}`.split('\n').filter((line) => line.trim() !== '');
        const complaint = (
          lines.find((line) => /unable to|failed|no devices|not permitted/i.test(line)) ??
          lines[0] ??
          ''
        )
          .trim()
          .slice(0, 200);
        finish(
          code === 0
            ? undefined
            : { kind: 'failed', cause: `${this.program} ended with ${code ?? signal ?? ''}: ${complaint}` },
        );
      });
    });
  }
}
