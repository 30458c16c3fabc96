import { expect, test } from 'vitest';
import { VirtualClock } from '../../common/virtual-clock.js';
import { LargeBodyReader } from './reader.js';

const bytes = 10_000;
const jobFor = (model: string, settings: unknown = { forward_fields: [] }) => [
  'chat',
  Buffer.alloc(bytes, JSON.stringify({ model }).padEnd(bytes)),
  settings,
];
const verdictOf = ({ model, status, error }) => model ?? `${status} ${error.code}`;

test('tenants take turns, and a job that is withdrawn is not read', async () => {
  const reader = new LargeBodyReader(new VirtualClock());
  const order: string[] = [];
  const reads = ['a1', 'a2', 'a3', 'a4', 'b1', 'b2'].map((name) => reader.read(name[0], jobFor(name), 1000));
  for (const { reading } of reads) void reading.then(({ request }) => order.push(request.model));
  reads[1].withdraw();
  await Promise.all(reads.toSpliced(1, 1).map(({ reading }) => reading));
  expect(order).toEqual(['a1', 'b1', 'a3', 'b2', 'a4']);
});

test('a tenant may fill half of the room, and what is withdrawn makes more', async () => {
  const reader = new LargeBodyReader(new VirtualClock(), 2 * bytes);
  const reads = ['a1', 'a2', 'a3', 'b1', 'c1'].map((name) => reader.read(name[0], jobFor(name), 1000));
  reads.splice(1, 1)[0].withdraw();
  reads.push(reader.read('c', jobFor('c2'), 1000));
  const requests = await Promise.all(reads.map(async ({ reading }) => (await reading).request));
  expect(requests.map(verdictOf)).toEqual(['a1', '503 gateway_overloaded', 'b1', '503 gateway_overloaded', 'c2']);
});

test('a job whose turn has not come in time is refused and makes room, and one that is being read goes on', async () => {
  const clock = new VirtualClock();
  const reader = new LargeBodyReader(clock, 2 * bytes);
  const reads = [
    reader.read('a', jobFor('a1'), 1000),
    reader.read('a', jobFor('a2'), 1000),
    reader.read('b', jobFor('b1'), 1001),
  ];
  clock.advance(1000);
  reads.push(reader.read('a', jobFor('a3'), 1000));
  const requests = await Promise.all(reads.map(async ({ reading }) => (await reading).request));
  expect(requests.map(verdictOf)).toEqual(['a1', '503 gateway_overloaded', 'b1', 'a3']);
});

test("a fault on the thread fails that job alone, and the next one's body comes back whole", async () => {
  const reader = new LargeBodyReader(new VirtualClock());
  const [faulty, next] = [reader.read('a', jobFor('a', null), 1000), reader.read('a', jobFor('b'), 1000)];
  await expect(faulty.reading).rejects.toThrow(/null/);
  expect((await next.reading).body.equals(jobFor('b')[1])).toBe(true);
});
