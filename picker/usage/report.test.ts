import { expect, test } from 'vitest';
import { outcomeOfReport } from './report.js';

const prefilled = { promptTokens: 500, completionTokens: 0, cachedTokens: 64, estimated: true };

test.each([
  ['its prefill, if the client has left', true, 'downstream_remote_disconnect', prefilled],
  ['nothing without a prefill', undefined, 'downstream_remote_disconnect', undefined],
  ['nothing if the gateway has failed it', true, 'no_healthy_upstream', undefined],
])('a decision that Envoy has read, but sent to no replica, costs %s', (_, isPrefilled, details, usage) => {
  const dispatch = { bill: { promptTokens: 500, isPrefilled }, prefillCachedTokens: 64, replicas: [{ address: 'a' }] };
  expect(outcomeOfReport({ note: { dispatch }, reply: { details, meter: {} } }).usage).toEqual(usage);
});
