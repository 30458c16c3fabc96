import { existsSync } from 'node:fs';
import { UserError } from '../../../common/errors.js';
import { ofEachThread, readIfThere } from '../../harness/proc.js';
import { sum } from '../statistics.js';

export function requireCpuTimes(): void {
  if (existsSync('/proc/self/schedstat')) return;
  throw new UserError(
    'The benchmark reads CPU time from /proc/PID/schedstat, which this system lacks; run it on Linux.',
  );
}

/**
 * Starts counting the CPU time of these processes. The function that it returns gives each one's milliseconds so far,
 * with those of its `dependants`, unless they have a role of their own.
 */
export function countCpu(
  pids: Readonly<Record<string, number>>,
  dependants: (pid: number) => number[] = () => [],
): () => Record<string, number> {
  const listed = Object.values(pids);
  const read = (role: string, pid: number): Map<number, Reading> => {
    if (!existsSync(`/proc/${pid}`)) throw new Error(`${role} (process ${pid}) has exited`);
    const others = dependants(pid).filter((one) => !listed.includes(one));
    return new Map([pid, ...others].map((one) => [one, readingOf(one)]));
  };
  const starts = Object.entries(pids).map(([role, pid]) => ({ role, pid, start: read(role, pid) }));
  const sinceStart = ({ role, pid, start }: (typeof starts)[number]): number =>
    sum([...read(role, pid)].map(([one, now]) => msBetween(start.get(one) ?? { exactMs: 0, coarseMs: 0 }, now)));
  return () => Object.fromEntries(starts.map((one) => [one.role, sinceStart(one)]));
}

export function descendantsOf(pid: number): number[] {
  const children = ofEachThread(pid, 'children').join(' ').match(/\d+/g) ?? [];
  return children.map(Number).flatMap((child) => [child, ...descendantsOf(child)]);
}

/** User and kernel time. */
interface Reading {
  /** The scheduler's count, from which a thread that ends takes its share away. */
  readonly exactMs: number;
  /** In ticks, with the threads that have ended. */
  readonly coarseMs: number;
}

const tickMs = 10;

function readingOf(pid: number): Reading {
  const stat = readIfThere(`/proc/${pid}/stat`);
  const ticks = stat.slice(stat.lastIndexOf(')')).split(' ').slice(12, 14);
  return {
    exactMs: sum(ofEachThread(pid, 'schedstat').map((text) => parseInt(text) || 0)) / 1e6,
    coarseMs: tickMs * sum(ticks.map(Number)),
  };
}

function msBetween(before: Reading, after: Reading): number {
  return Math.max(0, after.exactMs - before.exactMs, after.coarseMs - before.coarseMs - 2 * tickMs);
}
