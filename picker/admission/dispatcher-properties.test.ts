import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ticket, VirtualPicker } from '../../test/harness/virtual-picker.js';

test('under any order of arrivals, cancels, expiries and changes, each request ends once and no lease leaks', () => {
  const step = fc.oneof(
    {
      weight: 5,
      arbitrary: fc.record({
        do: fc.constant('arrive'),
        band: fc.constantFrom('platinum', 'gold', 'bronze', undefined),
        tenant: fc.constantFrom('a', 'b', 'c'),
        pinnedReplica: fc.constantFrom(undefined, undefined, undefined, 'r0'),
        promptTokens: fc.constantFrom(0, 100, 3000),
        bodyBytes: fc.constantFrom(10, 900, 5000),
        sequences: fc.constantFrom(1, 1, 3),
        streamed: fc.boolean(),
        releasesAtOnce: fc.constantFrom(false, false, false, true),
      }),
    },
    {
      weight: 3,
      arbitrary: fc.record({
        do: fc.constantFrom('cancel', 'release', 'retry', 'firstToken', 'fail'),
        which: fc.nat(),
      }),
    },
    fc.record({ do: fc.constant('wait'), ms: fc.constantFrom(1, 400, 6000) }),
    fc.record({
      do: fc.constant('scrape'),
      which: fc.nat(),
      running: fc.nat(3),
      waiting: fc.nat(2),
      kvUsage: fc.constantFrom(0, 0.95),
    }),
    fc.record({
      do: fc.constant('reconfigure'),
      slots: fc.array(fc.option(fc.integer({ min: 1, max: 3 }), { nil: undefined }), { maxLength: 3 }),
    }),
  );
  const router = { admission: { queue_ttl: '10s', queue_capacity: 6, queue_capacity_per_band: 4, queue_size: '8KiB' } };
  const seen = new Set();

  const property = fc.property(
    fc.array(step, { minLength: 20, maxLength: 150, size: 'max' }),
    fc.nat(),
    (steps, seed) => {
      const picker = new VirtualPicker([{ max_concurrency: 1 }, { max_concurrency: 2 }], router, seed);
      const { dispatcher, fleet, clock } = picker;
      const [requests, held, everyReplica] = [[], new Set(), new Set(fleet.replicas)];
      const release = (dispatch) => (held.delete(dispatch), dispatch?.lease.release());
      const pick = (items, which: number) => items[which % items.length];

      for (const { do: action, which, releasesAtOnce, ...fields } of steps) {
        const request = pick(requests, which);
        if (action === 'arrive') {
          const arrival = {
            endings: [],
            ticket: ticket({ ...fields, prefix: { hashes: [1, requests.length], bytes: 512 } }),
          };
          requests.push(arrival);
          arrival.withdraw = dispatcher.decide(arrival.ticket, (decision) => {
            arrival.endings.push(decision.reason ?? 'dispatched');
            if (decision.kind !== 'dispatch') return;
            held.add((arrival.dispatch = decision));
            if (releasesAtOnce) release(decision);
          });
        }
        if (action === 'cancel' && request?.endings.length === 0) request.endings.push('withdrawn');
        if (action === 'cancel') request?.withdraw?.();
        if (action === 'release') release(request?.dispatch);
        if (action === 'retry') request?.dispatch?.lease.moveTo(request.dispatch.replicas.at(-1));
        if (action === 'firstToken' && request) dispatcher.firstToken(request.ticket.requestId);
        if (action === 'fail') pick(fleet.replicas, which).health.probeRefused();
        if (action === 'wait') clock.advance(fields.ms);
        if (action === 'scrape') picker.scrape(pick(fleet.replicas, which), fields);
        if (action === 'reconfigure')
          picker.reconfigure(
            [...fields.slots, 1].map((n) => n && { max_concurrency: n }),
            router,
          );

        for (const replica of fleet.replicas) everyReplica.add(replica);
        const waiting = [...dispatcher.usage.lanes].reduce((sum, { queue }) => sum + queue.size, 0);
        expect(waiting).toBe(requests.filter(({ endings }) => endings.length === 0).length);
        expect([waiting <= 6, dispatcher.usage.queuedBytes <= 8192]).toEqual([true, true]);
        expect([...everyReplica].reduce((sum, { load }) => sum + load.inflight, 0)).toBe(held.size);
        const couldGoAnywhere = requests.some((one) => one.endings.length === 0 && !one.ticket.pinnedReplica);
        const isIdle = ({ load, health }) => load.requests === 0 && health.condition === 'ready';
        expect(couldGoAnywhere && fleet.replicas.some(isIdle), 'a wake-up was lost').toBe(false);
      }

      clock.runUntilIdle();
      for (const dispatch of held) release(dispatch);
      expect(requests.filter(({ endings }) => endings.length !== 1)).toEqual([]);
      for (const { load } of everyReplica)
        expect([load.inflight, load.promptTokens, load.prefillTokens]).toEqual([0, 0, 0]);
      expect([[...dispatcher.usage.lanes], dispatcher.usage.queuedBytes]).toEqual([[], 0]);
      for (const { endings } of requests) seen.add(endings[0]);
    },
  );
  fc.assert(property, { seed: 8, numRuns: 150 });
  expect([...seen].sort()).toEqual(['dispatched', 'displaced', 'full', 'no_endpoint', 'ttl', 'withdrawn']);
});
