import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { codeOf, messageOf } from '../../../common/errors.js';

export type Cores =
  | { readonly kind: 'pinned'; readonly contender: number; readonly load: readonly number[] }
  | { readonly kind: 'shared'; readonly reason: string };

/** Keeps one core for contenders. This process moves to the others, and the engines that it starts inherit them. */
export async function divideCores(): Promise<Cores> {
  const load = await allowedCores();
  const contender = load.pop();
  if (contender === undefined || load.length === 0) return { kind: 'shared', reason: 'there is only one core' };
  try {
    await pin(process.pid, load);
    return { kind: 'pinned', contender, load };
  } catch (error) {
    return {
      kind: 'shared',
      reason: codeOf(error) === 'ENOENT' ? 'taskset is not installed' : messageOf(error).trim(),
    };
  }
}

/** What `start` starts inherits the contenders' core, and sizes its pools of threads for one. */
export async function onContendersCore<Result>(cores: Cores, start: () => Promise<Result>): Promise<Result> {
  if (cores.kind === 'shared') return start();
  await pin(process.pid, [cores.contender]);
  return start().finally(() => pin(process.pid, cores.load));
}

async function pin(pid: number, cores: readonly number[]): Promise<void> {
  await promisify(execFile)('taskset', ['-a', '-c', '-p', cores.join(','), `${pid}`]);
}

/** A container may allow fewer than the machine has. The list reads like `0-3,8`. */
async function allowedCores(): Promise<number[]> {
  const list = /^Cpus_allowed_list:\s*(\S+)/m.exec(await readFile('/proc/self/status', 'utf8'))?.[1] ?? '';
  return list.split(',').flatMap((range) => {
    const [first = 0, last = first] = range.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  });
}
