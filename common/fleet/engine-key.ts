// What pickers give a placed engine, so that no one else on the network can use it.
import { randomBytes } from 'node:crypto';

export function generateEngineKey(): string {
  return `llmgw-engine-${randomBytes(24).toString('hex')}`;
}

/** SGLang prints its arguments. */
export function withoutEngineKeys(log: string): string {
  return log.replace(/llmgw-engine-[\da-f]+/g, '[key]');
}
