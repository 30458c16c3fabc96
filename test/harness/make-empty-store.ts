import { Store } from '../../control/store/store.js';
import { scratchFolder } from './command.js';

/** Vitest's global setup. Making an embedded store takes seconds, so gateways start from a copy of an empty one. */
export default async function setup(): Promise<() => void> {
  const template = scratchFolder();
  await (await Store.open({ folder: template.path })).close();
  process.env.LLMGW_TEST_EMPTY_STORE = template.path;
  return template.remove;
}
