import { access, constants } from 'node:fs/promises';
import { delimiter, resolve } from 'node:path';
import { launchedEngines } from '../../common/engines/traits.js';
import type { Programs } from './adapter.js';
import { adapters } from './recipes.js';

export async function installedEngines(programs: Programs): Promise<string[]> {
  const found = await Promise.all(launchedEngines.map((engine) => canRun(adapters[engine].programOf(programs))));
  return launchedEngines.filter((_, i) => found[i]);
}

function canRun(program: string): Promise<boolean> {
  const folders = program.includes('/') ? [''] : (process.env.PATH ?? '').split(delimiter);
  return Promise.any(folders.map((folder) => access(resolve(folder, program), constants.X_OK))).then(
    () => true,
    () => false,
  );
}
