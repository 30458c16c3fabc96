import { readFileSync } from 'node:fs';
import { sum } from '../statistics.js';
import { descendantsOf } from './cpu-time.js';

/**
 * By role, with the descendants that have no role of their own. Pages of files are left out: the kernel drops them when it
 * likes, and that would hide growth.
 */
export function residentKb(pids: Readonly<Record<string, number>>): Record<string, number> {
  const listed = Object.values(pids);
  const of = (pid: number): number => {
    const lines = readFileSync(`/proc/${pid}/status`, 'utf8').matchAll(/^Rss(?:Anon|Shmem):\s*(\d+)/gm);
    return sum([...lines].map(([, kb]) => Number(kb)));
  };
  const withOthers = (pid: number): number[] => [pid, ...descendantsOf(pid).filter((one) => !listed.includes(one))];
  return Object.fromEntries(Object.entries(pids).map(([role, pid]) => [role, sum(withOthers(pid).map(of))]));
}
