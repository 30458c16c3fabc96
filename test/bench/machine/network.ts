import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { networkInterfaces } from 'node:os';

export function hasOnlyLoopback(): boolean {
  return Object.keys(networkInterfaces()).join() === 'lo';
}

/** Runs this program again where there is only loopback, since some peers listen on every interface or call home. */
export async function rerunOnLoopback(): Promise<void> {
  const asUser = process.getuid?.() === 0 ? [] : ['--map-current-user', '--keep-caps'];
  const command = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const script = 'ip link set lo up && exec "$@"';
  const child = spawn('unshare', ['--net', ...asUser, 'sh', '-c', script, 'sh', ...command], { stdio: 'inherit' });
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => child.kill(signal));
  await once(child, 'exit');
  process.exitCode = child.exitCode ?? 1;
}
