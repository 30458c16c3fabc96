import { readdirSync, readFileSync } from 'node:fs';

const limitMs = 10_000;

/** As `process.kill`, but SIGSTOP has taken hold when it returns. On a busy host, threads run on for milliseconds after it is sent. */
export function sendSignal(pid: number, signal: NodeJS.Signals): void {
  process.kill(pid, signal);
  if (signal !== 'SIGSTOP') return;
  const endMs = performance.now() + limitMs;
  while (readdirSync(`/proc/${pid}/task`).some((thread) => canRun(pid, thread))) {
    if (performance.now() > endMs) throw new Error(`process ${pid} has not stopped in ${limitMs} ms`);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
  }
}

function canRun(pid: number, thread: string): boolean {
  try {
    return /^State:\s+[RSD]/m.test(readFileSync(`/proc/${pid}/task/${thread}/status`, 'utf8'));
  } catch {
    // It has ended since it was listed.
    return false;
  }
}
