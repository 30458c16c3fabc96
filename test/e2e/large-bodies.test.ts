import { Readable } from 'node:stream';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { largeBodyBytes } from '../../common/envoy-contract.js';
import { verdictOf } from '../harness/admin.js';
import { Gateway } from '../harness/gateway.js';
import { ScriptedEngine } from '../harness/scripted-engine.js';

let engine: ScriptedEngine;
let gateway: Gateway;

beforeAll(async () => {
  engine = await ScriptedEngine.start();
  const models = [{ name: 'm', aliases: ['alias'], endpoints: [{ url: engine.url }] }];
  gateway = await Gateway.start({ router: { media_hosts: [] }, models });
});
afterAll(() => Promise.all([gateway.stop(), engine.stop()]));
beforeEach(() => engine.reset());

const bodyOf = (bytes: number, opening = '{"model":"m","prompt":"') => `${opening.padEnd(bytes - 2, 'x')}"}`;
const onLargeConnection = () => gateway.envoyStat('cluster.pickers-large.upstream_rq_total');

test.each([
  [largeBodyBytes, 0],
  [largeBodyBytes + 1, 1],
])('a body of %i bytes arrives as it was, and uses the large connection %i times', async (bytes, times) => {
  const before = await onLargeConnection();
  expect(await verdictOf(gateway.post('/v1/completions', bodyOf(bytes)))).toBe('served');
  expect(engine.received[0].body === bodyOf(bytes)).toBe(true);
  expect((await onLargeConnection()) - before).toBe(times);
});

test('a body that does not give its length is taken for a large one', async () => {
  const before = await onLargeConnection();
  const reply = fetch(`${gateway.url}/v1/completions?x=1`, {
    method: 'POST',
    headers: { 'x-api-key': gateway.key },
    body: Readable.from([bodyOf(100)]),
    duplex: 'half',
  });
  expect(await verdictOf(reply)).toBe('served');
  expect((await onLargeConnection()) - before).toBe(1);
});

test('large bodies that arrive together each get their own edit or refusal', async () => {
  const openings = {
    '{"model":"alias","prompt":"1': 'served',
    '{"model":"m",,"prompt":"': 'invalid_json',
    '{"model":"m","prompt":[{"url":"http://example.com/a.png"}],"x":"': 'media_host_not_allowed',
    '{"model":"alias","prompt":"2': 'served',
    '{"model":"absent","prompt":"': 'model_not_found',
  };
  const replies = Object.keys(openings).map((one) => verdictOf(gateway.post('/v1/completions', bodyOf(3e6, one))));
  expect(await Promise.all(replies)).toEqual(Object.values(openings));
  const expected = ['1', '2'].map((mark) => bodyOf(3e6 - 'lias'.length, `{"model":"m","prompt":"${mark}`));
  const received = engine.received.map(({ body }) => body).sort();
  expect(received.map((body, i) => body === expected[i])).toEqual([true, true]);
});
