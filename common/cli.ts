import { Command, InvalidArgumentError } from 'commander';
import { messageOf, UserError } from './errors.js';
import { version } from './package.js';

export function createProgram(name: string, description: string): Command {
  return new Command(name).description(description).version(version);
}

/** Runs a command line. A failure prints one message, without a stack, and exits with 1. */
export async function runProgram(program: Command): Promise<void> {
  // A reader that has gone, such as `head` or a closed terminal, is no reason to crash.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  try {
    await program.parseAsync();
  } catch (error) {
    const prefix = error instanceof UserError ? '' : `${program.name()}: `;
    process.stderr.write(`${prefix}${messageOf(error)}\n`, () => process.exit(1));
  }
}

/** A parser for a flag that takes a whole number. */
export function integerFlag(min: number, max: number): (text: string) => number {
  return (text) => {
    const value = Number(text);
    if (!/^\d+$/.test(text) || value < min || value > max) {
      throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`);
    }
    return value;
  };
}

/** Resolves at the next SIGINT or SIGTERM, or one of the others. */
export function stopSignal(...others: NodeJS.Signals[]): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', ...others]) process.on(signal, resolve);
  });
}
