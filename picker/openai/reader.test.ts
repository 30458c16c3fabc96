import { expect, test } from 'vitest';
import { LargeBodyReader } from './reader.js';

const bytes = 10_000;
const jobFor = (model: string, settings: unknown = { forward_fields: [] }) => [
  'chat',
  Buffer.alloc(bytes, JSON.stringify({ model }).padEnd(bytes)),
  settings,
];

test('tenants take turns, and a job that is withdrawn is not read', async () => {
  const reader = new LargeBodyReader();
  const order: string[] = [];
  const reads = ['a1', 'a2', 'a3', 'a4', 'b1', 'b2'].map((name) => reader.read(name[0], jobFor(name)));
  for (const { reading } of reads) void reading.then(({ request }) => order.push(request.model));
  reads[1].withdraw();
  await Promise.all(reads.toSpliced(1, 1).map(({ reading }) => reading));
  expect(order).toEqual(['a1', 'b1', 'a3', 'b2', 'a4']);
});

test('a tenant may fill half of the room, and what is withdrawn makes more', async () => {
  const reader = new LargeBodyReader(2 * bytes);
  const reads = ['a1', 'a2', 'a3', 'b1', 'c1'].map((name) => reader.read(name[0], jobFor(name)));
  reads.splice(1, 1)[0].withdraw();
  reads.push(reader.read('c', jobFor('c2')));
  const requests = await Promise.all(reads.map(async ({ reading }) => (await reading).request));
  expect(requests.map(({ model, status, error }) => model ?? `${status} ${error.code}`)).toEqual([
    'a1',
    '503 gateway_overloaded',
    'b1',
    '503 gateway_overloaded',
    'c2',
  ]);
});

test("a fault on the thread fails that job alone, and the next one's body comes back whole", async () => {
  const reader = new LargeBodyReader();
  const [faulty, next] = [reader.read('a', jobFor('a', null)), reader.read('a', jobFor('b'))];
  await expect(faulty.reading).rejects.toThrow(/null/);
  expect((await next.reading).body.equals(jobFor('b')[1])).toBe(true);
});
