import { expect, test } from 'vitest';
import { ticket, VirtualPicker } from '../../test/harness/virtual-picker.js';

test.each(['vllm', 'sglang'])(
  'long prompts overflow from a full pair of %s to a replica that serves alone',
  (engine) => {
    const endpoints = ['prefill', 'decode', undefined].map((role) => ({ engine, role, max_concurrency: 1 }));
    const picker = new VirtualPicker(endpoints, { admission: { target_waiting_per_replica: 0.5 } });
    const paths = [];
    for (let i = 0; i < 3; i++) {
      picker.dispatcher.decide(ticket({ promptTokens: 3000, isDivisible: true }), ({ prefill, replicas }) =>
        paths.push([prefill?.endpoint.id, replicas[0].endpoint.id]),
      );
    }
    expect(paths).toEqual([
      ['r0', 'r1'],
      [undefined, 'r2'],
    ]);
  },
);

test.each([
  ['one tenant, after another was served', ['a', 'a', 'a'], 'ready'],
  ['two tenants', ['a', 'b', 'a', 'b'], 'open'],
])("a prefill replica's server errors to %s", (_, erring, condition) => {
  const endpoints = ['prefill', 'decode'].map((role) => ({ engine: 'vllm', role }));
  const { dispatcher, fleet } = new VirtualPicker(endpoints, { breaker: { failures: 3 } });
  const prefill = (tenant, ending) =>
    dispatcher.decide(ticket({ tenant, promptTokens: 3000, isDivisible: true }), ({ lease }) => {
      lease.prefilledElsewhere(ending);
      lease.release();
    });
  prefill('b', 'completed');
  for (const tenant of erring) prefill(tenant, 'engine_error');
  expect(fleet.replica('r0').health.condition).toBe(condition);
});
