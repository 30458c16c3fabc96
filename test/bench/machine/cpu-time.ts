import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { UserError } from '../../../common/errors.js';

export function requireCpuTimes(): void {
  if (existsSync('/proc/self/schedstat')) return;
  throw new UserError(
    'The benchmark reads CPU time from /proc/PID/schedstat, which this system lacks; run it on Linux.',
  );
}

/** Starts counting the CPU time of these processes. The function that it returns gives each one's milliseconds so far. */
export function countCpu(pids: Readonly<Record<string, number>>): () => Record<string, number> {
  const starts = Object.entries(pids).map(([role, pid]) => ({ role, pid, startMs: cpuMs(role, pid) }));
  return () => Object.fromEntries(starts.map(({ role, pid, startMs }) => [role, cpuMs(role, pid) - startMs]));
}

/**
 * User and kernel time, which the scheduler keeps in nanoseconds; /proc/PID/stat has only ticks of 10 ms. A thread that
 * ends takes its time with it, but those of Envoy and Node last as long as the process.
 */
function cpuMs(role: string, pid: number): number {
  const tasks = `/proc/${pid}/task`;
  if (!existsSync(tasks)) throw new Error(`${role} (process ${pid}) has exited`);
  const threadNs = (thread: string): number => parseInt(readFileSync(`${tasks}/${thread}/schedstat`, 'utf8'));
  return readdirSync(tasks).reduce((ns, thread) => ns + threadNs(thread), 0) / 1e6;
}
