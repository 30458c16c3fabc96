import type { VNode } from 'preact';
import { abnormalThrottles } from '../../../../../common/fleet/throttles.js';
import type { Reply } from '../../api/replies.js';
import { Message, Notice } from '../../components/notice.js';

export function faultsOf({ problems, gpus, ports }: Reply<'node'>): string[] {
  return [
    ...problems,
    ...gpus.flatMap(({ index, unusable }) => (unusable === null ? [] : `GPU ${index}: ${unusable}`)),
    ...gpus.flatMap(({ index, throttled_by }) => {
      const causes = abnormalThrottles(throttled_by);
      return causes.length === 0 ? [] : `GPU ${index} is throttled by ${causes.join(', ')}`;
    }),
    ...ports.flatMap(({ name, active, fabric }) => (active || fabric === null ? [] : `Port ${name} is down`)),
  ];
}

export function NodeFaults({ node }: { node: Reply<'node'> }): VNode | null {
  const faults = faultsOf(node);
  if (faults.length === 0) return null;
  return (
    <Notice tone="warn">
      <ul aria-label="Problems">
        {faults.map((fault) => (
          <li key={fault}>
            <Message text={fault} />
          </li>
        ))}
      </ul>
    </Notice>
  );
}
