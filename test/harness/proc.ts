import { readdirSync, readFileSync } from 'node:fs';

export function ofEachThread(pid: number, file: string): string[] {
  try {
    return readdirSync(`/proc/${pid}/task`).map((thread) => readIfThere(`/proc/${pid}/task/${thread}/${file}`));
  } catch {
    return [];
  }
}

/** A process or a thread can end at any moment. */
export function readIfThere(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}
