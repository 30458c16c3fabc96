// The host's processes, from /proc.
import { readdir, readFile } from 'node:fs/promises';
import { readValue } from '../discovery/sysfs.js';

/** An id is used again, but not with the same start within one boot. */
export interface ProcessId {
  readonly pid: number;
  readonly start_ticks: number;
}

interface Process extends ProcessId {
  /** In a call that cannot be interrupted, such as to a driver or a mount that hangs. */
  readonly isBlocked: boolean;
  readonly parent: number;
  readonly session: number;
  readonly marker: string | undefined;
}

/** Every process of a shard inherits it, also one that leaves its group and its parent, as Ray's do. */
export const markerVariable = 'LLMGW_SHARD';

export async function bootId(): Promise<string> {
  return (await readValue('/proc/sys/kernel/random/boot_id')) ?? '';
}

/** Undefined once it has ended, even if its parent has not collected it. */
export async function readProcess(pid: number): Promise<Omit<Process, 'marker'> | undefined> {
  const stat = (await readValue(`/proc/${pid}/stat`)) ?? '';
  // The name comes before these, and may hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [state, parent, , session] = fields;
  // A process whose first thread has ended looks like a zombie while the others still hold its GPU.
  if (!stat || (state === 'Z' && Number(fields[17]) <= 1)) return undefined;
  return {
    pid,
    isBlocked: state === 'D',
    start_ticks: Number(fields[19]),
    parent: Number(parent),
    session: Number(session),
  };
}

export async function isRunning({ pid, start_ticks }: ProcessId): Promise<boolean> {
  return (await readProcess(pid))?.start_ticks === start_ticks;
}

export async function listProcesses(): Promise<Process[]> {
  const processes: Process[] = [];
  for (const name of await readdir('/proc')) {
    const found = /^\d+$/.test(name) ? await readProcess(Number(name)) : undefined;
    // The kernel's own threads have no session. To read a blocked process's memory may be to block with it.
    if (found?.session) processes.push({ ...found, marker: found.isBlocked ? undefined : await markerOf(found.pid) });
  }
  return processes;
}

async function markerOf(pid: number): Promise<string | undefined> {
  const environment = await readFile(`/proc/${pid}/environ`, 'utf8').catch(() => '');
  const entry = environment.split('\0').find((one) => one.startsWith(`${markerVariable}=`));
  return entry?.slice(markerVariable.length + 1);
}
