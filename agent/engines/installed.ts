import { access, constants } from 'node:fs/promises';
import { delimiter, resolve } from 'node:path';
import { launchedEngines } from '../../common/engines/traits.js';
import type { Programs } from './adapter.js';
import { adapters } from './recipes.js';

/** One look at a time, so that a mount that hangs holds up one thread and not all. */
export async function installedEngines(programs: Programs): Promise<string[]> {
  const found: string[] = [];
  for (const engine of launchedEngines) if (await canRun(adapters[engine].programOf(programs))) found.push(engine);
  return found;
}

async function canRun(program: string): Promise<boolean> {
  for (const folder of program.includes('/') ? [''] : (process.env.PATH ?? '').split(delimiter)) {
    const failure = await access(resolve(folder, program), constants.X_OK).catch((error: unknown) => error);
    if (failure === undefined) return true;
  }
  return false;
}
