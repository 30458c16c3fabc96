import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const require = createRequire(import.meta.url);

export const version = (require('llmgw/package.json') as { version: string }).version;

/** The absolute path of a file that ships with llmgw, in a checkout or an installed package alike. */
export function packagePath(relativePath: string): string {
  return join(dirname(require.resolve('llmgw/package.json')), relativePath);
}
