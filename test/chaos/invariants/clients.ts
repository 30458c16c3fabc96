import { groupBy } from '../../../common/group-by.js';
import type { Damage } from '../faults/fault.js';
import type { Load } from '../load.js';
import { unless } from '../wait.js';

/** Failures that the fault does not excuse. */
export function harmedClients(load: Load, { mayFail, failuresPerClient = 1 }: Damage, wholeAtMs: number): string[] {
  const { failures } = load;
  return [
    ...failures.filter((call) => call.sentAtMs >= wholeAtMs || !mayFail?.(call)).map(String),
    ...[...groupBy(failures, ({ order }) => order.client).values()].flatMap((own) =>
      unless(!mayFail || own.length <= failuresPerClient, `one client failed ${own.length} times: ${own.join('; ')}`),
    ),
  ];
}
