import { join } from 'node:path';
import { z } from 'zod';
import { StateFile } from './state-file.js';

const schema = z.object({ keys: z.array(z.object({ name: z.string(), sha256: z.string() })) });
export type LocalKeys = z.output<typeof schema>;

/** The hashes of the keys that `llmgw up` has made in a data folder. The picker accepts them beside the config's. */
export function localKeysFile(dataDir: string): StateFile<LocalKeys> {
  return new StateFile(join(dataDir, 'keys.json'), 1, schema);
}
