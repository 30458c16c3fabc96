import { destination, type Logger, pino, stdTimeFunctions } from 'pino';

export type { Logger };

/** JSON lines on stderr. Keys, prompts and replies are never passed to it. */
export function createLogger(service: string): Logger {
  // A reader that stalls or leaves must cost log lines, not requests or memory.
  const stderr = destination({ fd: 2, sync: false, maxLength: 16 * 2 ** 20 }).on('error', () => undefined);
  return pino(
    { base: { service }, timestamp: stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    stderr,
  );
}
