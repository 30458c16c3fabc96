import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../../common/errors.js';
import type { Command } from '../engines/adapter.js';
import { isRunning, listProcesses, markerVariable, type ProcessId, readProcess } from './processes.js';

/** All the processes of one shard. They do not depend on the agent, which may come and go. */
export class ProcessTree {
  /** Those that the agent started. Each leads a session of its own. */
  readonly roots: ProcessId[] = [];
  /** All that were last seen. It is how one is found that has lost its marker, and its root while no agent was watching. */
  members: readonly ProcessId[] = [];
  #ending: string | undefined;

  constructor(private readonly marker: string) {}

  async spawn(
    { program, lead, args, withheld = [] }: Command,
    env: Readonly<Record<string, string>>,
    logFile: string,
  ): Promise<void> {
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('LLMGW_'));
    // Python buffers what it writes to a file, and setproctitle would overwrite the marker.
    const own = { PYTHONUNBUFFERED: '1', SPT_NOENV: '1', [markerVariable]: this.marker };
    const output = openSync(logFile, 'a', 0o600);
    try {
      const child = spawn(program, [...lead, ...args], {
        detached: true,
        stdio: ['ignore', output, output],
        env: {
          ...Object.fromEntries(inherited),
          ...env,
          ...own,
          ...Object.fromEntries(withheld.map((name) => [name, undefined])),
        },
      });
      child.on(
        'exit',
        (code, signal) => (this.#ending ??= signal ? `was ended by ${signal}` : `exited with ${code ?? 0}`),
      );
      await once(child, 'spawn');
      const pid = child.pid ?? NaN;
      this.roots.push({ pid, start_ticks: (await readProcess(pid))?.start_ticks ?? 0 });
    } catch (cause) {
      throw new Error(`cannot run ${program} (${codeOf(cause) ?? 'unknown'})`, { cause });
    } finally {
      closeSync(output);
    }
  }

  /** Takes over those that an earlier agent started and that still run, and says whether all do. */
  async adopt({ roots, members }: Pick<ProcessTree, 'roots' | 'members'>): Promise<boolean> {
    this.members = members;
    for (const root of roots) if (await isRunning(root)) this.roots.push(root);
    return roots.length > 0 && this.roots.length === roots.length;
  }

  /** How one of the roots has ended, if one has. */
  async ending(): Promise<string | undefined> {
    if ((await Promise.all(this.roots.map(isRunning))).every(Boolean)) return undefined;
    // A child's status arrives just after it has gone. That of an adopted process never does.
    await sleep(20);
    return this.#ending ?? 'has ended';
  }

  /** TERM, and KILL after `graceMs`. It resolves only when none is left, which for one that is stuck in a driver is never. */
  async end(graceMs: number): Promise<void> {
    const killAtMs = performance.now() + graceMs;
    const warned = new Set<number>();
    for (let waitMs = 20; (await this.survey()).length > 0; waitMs = Math.min(2 * waitMs, 1000)) {
      for (const { pid } of this.members) {
        if (performance.now() >= killAtMs) signal(pid, 'SIGKILL');
        else if (!warned.has(pid)) signal(pid, 'SIGTERM');
        warned.add(pid);
      }
      await sleep(waitMs);
    }
  }

  async survey(): Promise<readonly ProcessId[]> {
    const seen = new Map(this.members.map(({ pid, start_ticks }) => [pid, start_ticks]));
    const all = await listProcesses();
    const isReused = ({ pid, start_ticks }: ProcessId): boolean =>
      all.some((one) => one.pid === pid && one.start_ticks !== start_ticks);
    const sessions = this.roots.flatMap((root) => (isReused(root) ? [] : root.pid));
    const members = new Set(
      all.filter(
        ({ pid, start_ticks, session, marker }) =>
          marker === this.marker || sessions.includes(session) || seen.get(pid) === start_ticks,
      ),
    );
    for (const { pid } of members) for (const one of all) if (one.parent === pid) members.add(one);
    return (this.members = [...members].map(({ pid, start_ticks }) => ({ pid, start_ticks })));
  }
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has just ended.
  }
}
