import { join } from 'node:path';
import { z } from 'zod';
import { formatAddress, isLoopback, locally } from './address.js';
import type { Config } from './config/schema.js';
import { StateFile } from './state-file.js';

export const defaultDataDir = '.llmgw';

const schema = z.object({ url: z.string(), token: z.string() });
export type AdminAccess = z.output<typeof schema>;

/** Control writes its address and root token here. Whoever can read its data folder may administer it. */
export function adminAccessFile(dataDir: string): StateFile<AdminAccess> {
  return new StateFile(join(dataDir, 'admin.json'), 1, schema);
}

/** The admin address speaks TLS once it is off loopback, if there is a certificate. */
export function adminUrlOf({ admin_listen, tls }: Config): string {
  return `${tls && !isLoopback(admin_listen) ? 'https' : 'http'}://${formatAddress(locally(admin_listen))}`;
}
