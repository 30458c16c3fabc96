import { findEnvoy } from '../../envoy/binary.js';

/** Runs before any test, so that a download neither happens twice nor counts against a test's time. */
export default async function setup(): Promise<void> {
  await findEnvoy(console.error);
}
