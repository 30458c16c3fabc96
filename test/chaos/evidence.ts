import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Rig } from './rig/rig.js';

/** The parts' last JSON log lines, in order of time and without those of single requests. */
export function recentEvents(rig: Rig, count = 80): string {
  const lines = rig.parts.flatMap(({ name, log }) =>
    log.split('\n').flatMap((line) => {
      const time = /"time":"([^"]+)"/.exec(line)?.[1];
      return time && !line.includes('"msg":"request"')
        ? `${time} ${name} ${line.replace(/.*?"service":"\w+",/, '{')}`
        : [];
    }),
  );
  return lines.sort().slice(-count).join('\n');
}

export function saveLogs(rig: Rig, folder: string): void {
  mkdirSync(folder, { recursive: true });
  for (const { name, log } of rig.parts) writeFileSync(join(folder, `${name}.log`), log);
  cpSync(rig.journal.file, join(folder, 'engines.jsonl'));
}
