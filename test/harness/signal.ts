import { ofEachThread } from './proc.js';

const limitMs = 10_000;

/** As `process.kill`, but SIGSTOP has taken hold when it returns. On a busy host, threads run on for milliseconds after it is sent. */
export function sendSignal(pid: number, signal: NodeJS.Signals): void {
  process.kill(pid, signal);
  if (signal !== 'SIGSTOP') return;
  const endMs = performance.now() + limitMs;
  while (ofEachThread(pid, 'status').some((status) => /^State:\s+[RSD]/m.test(status))) {
    if (performance.now() > endMs) throw new Error(`process ${pid} has not stopped in ${limitMs} ms`);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
  }
}
