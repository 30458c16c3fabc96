import { readFileSync } from 'node:fs';
import { sum } from '../statistics.js';
import { descendantsOf } from './cpu-time.js';

/** By role, with the descendants that have no role of their own. */
export function residentKb(pids: Readonly<Record<string, number>>): Record<string, number> {
  const listed = Object.values(pids);
  const of = (pid: number): number =>
    Number(/^VmRSS:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0);
  const withOthers = (pid: number): number[] => [pid, ...descendantsOf(pid).filter((one) => !listed.includes(one))];
  return Object.fromEntries(Object.entries(pids).map(([role, pid]) => [role, sum(withOthers(pid).map(of))]));
}
