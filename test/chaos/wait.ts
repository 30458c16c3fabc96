import { messageOf } from '../../common/errors.js';
import { until } from '../../common/until.js';

/** Far beyond what anything takes, so that a starved machine fails no test. */
const limitMs = 120_000;

/** Looks until there is no complaint, and returns those that are left if the time runs out. */
export async function lasting(complaints: () => Promise<string[]>): Promise<string[]> {
  let left: string[] = [];
  const look = () => complaints().catch((error: unknown) => [messageOf(error)]);
  await until(async () => (left = await look()).length === 0, limitMs, 250);
  return left;
}

/** Returns the condition's value. One that throws is not yet met, since the part that it asks may be down. */
export async function waitUntil<Value>(what: string, condition: () => Value | Promise<Value>): Promise<Value> {
  let value;
  const left = await lasting(async () => {
    value = await condition();
    return unless(Boolean(value), 'it did not happen');
  });
  if (left.length > 0) throw new Error(`waited in vain until ${what}: ${left[0]}`);
  return value;
}

export function unless(isWell: boolean, complaint: string): string[] {
  return isWell ? [] : [complaint];
}
