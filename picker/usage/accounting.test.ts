import { expect, test } from 'vitest';
import { Accounting } from './accounting.js';
import { readMeter } from './meter-reading.js';
import { outcomeOfReport } from './report.js';

test.each([
  { isPrefilled: false, promptTokens: undefined },
  { isPrefilled: true, promptTokens: 900 },
])(
  'a client that leaves as the decision travels to Envoy has its turn corrected (prefilled: $isPrefilled)',
  ({ isPrefilled, promptTokens }) => {
    const accounting = new Accounting({ dispatched: () => undefined }, undefined);
    const bill = { servedModel: 'm', promptTokens: 900, price: { input: 0, cached: 0, output: 0 }, isPrefilled };
    const charge = { lane: 'm gold', tenant: 'a', tokens: 1156 };
    accounting.dispatched('id', { bill, charge }, {});

    const reply = { status: 499, details: 'downstream_remote_disconnect', bodyBytes: 0, meter: readMeter(undefined) };
    const outcome = accounting.recall(outcomeOfReport({ requestId: 'id', note: {}, attempts: 0, reply }));
    expect([outcome.model, outcome.charge, outcome.usage?.promptTokens]).toEqual(['m', charge, promptTokens]);
  },
);
