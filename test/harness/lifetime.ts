import { onTestFinished } from 'vitest';

/** Stops the thing when the running test ends, however it ends. */
export async function forThisTest<Thing extends { stop(): Promise<unknown> }>(
  starting: Thing | Promise<Thing>,
): Promise<Thing> {
  const thing = await starting;
  onTestFinished(async () => void (await thing.stop()));
  return thing;
}
