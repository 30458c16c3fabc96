import { setTimeout as sleep } from 'node:timers/promises';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { z } from 'zod';
import { type Address, isLoopback, parseAddress } from './address.js';
import { redisUrl } from './config/redis-url.js';
import { databaseUrl } from './config/values.js';
import { codeOf, messageOf, UnavailableError, UserError } from './errors.js';
import { version } from './package.js';

export function createProgram(name: string, description: string): Command {
  return new Command(name).description(description).version(version);
}

/** The exit code for an `UnavailableError`: EX_TEMPFAIL. Every other failure has 1. */
export const tryLaterCode = 75;

/** Runs a command line. A failure prints one message, without a stack. */
export async function runProgram(program: Command): Promise<void> {
  // A reader that has gone, such as `head` or a closed terminal, is no reason to crash.
  process.stderr.on('error', () => undefined);
  process.stdout.on('error', (error) => {
    if (['EPIPE', 'EIO', 'ECONNRESET'].includes(codeOf(error) ?? '')) return;
    process.stderr.write(`${program.name()}: cannot write its result: ${messageOf(error)}\n`);
    process.exitCode = 1;
  });
  try {
    await program.parseAsync();
  } catch (error) {
    const prefix = error instanceof UserError ? '' : `${program.name()}: `;
    process.stderr.write(`${prefix}${messageOf(error)}\n`, () =>
      process.exit(error instanceof UnavailableError ? tryLaterCode : 1),
    );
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

/** For a process that is stopping. One Ctrl-C under npm arrives twice, from the terminal and from npm, so the first second does not count. */
export async function repeatedStopSignal(): Promise<NodeJS.Signals> {
  // After a stall a timer fires before the signals that came meanwhile are read, so one wait would not do.
  for (const waitMs of [500, 500]) await sleep(waitMs, undefined, { ref: false });
  return stopSignal();
}

/** A parser for a flag that takes what a config's key does. */
export function flagOf<Value>(kind: z.ZodType<Value>): (text: string) => Value {
  return (text) => {
    const parsed = kind.safeParse(text);
    if (!parsed.success) throw new InvalidArgumentError(`It ${parsed.error.issues[0]?.message ?? 'is not valid'}.`);
    return parsed.data;
  };
}

/** A flag for a store's URL. Commander would repeat a bad one, password and all, so this throws an error of its own. */
export function urlOption(store: 'database' | 'redis', description: string): Option {
  const variable = `LLMGW_${store.toUpperCase()}_URL`;
  return new Option(`--${store} <url>`, description).env(variable).argParser((text) => {
    const parsed = (store === 'redis' ? redisUrl : databaseUrl).safeParse(text);
    if (!parsed.success) throw new UserError(`--${store} or ${variable} ${parsed.error.issues[0]?.message ?? ''}`);
    return parsed.data;
  });
}

/** Other addresses belong in the config, where they are checked against its TLS settings. */
export function loopbackAddress(text: string): Address {
  const address = parseAddress(text);
  if (!address || !isLoopback(address)) throw new InvalidArgumentError('Give a loopback address, as 127.0.0.1:9002.');
  return address;
}
