import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { pino } from 'pino';
import { expect, test, vi } from 'vitest';
import { VirtualPicker } from '../../test/harness/virtual-picker.js';
import { FleetUpdater } from './fleet-updater.js';

vi.mock('node:dns/promises');

const url = 'http://engine.test:8000';

function start() {
  const { fleet, clock } = new VirtualPicker([{ url }]);
  const [replica] = fleet.replicas;
  replica.address = undefined;
  const publish = vi.fn();
  const updater = new FleetUpdater(fleet, publish, pino({ enabled: false }));
  const publishedFor = async (...hosts: string[]) => {
    vi.mocked(lookup).mockResolvedValue(hosts.map((address) => ({ address, family: isIP(address) })));
    await updater.update(fleet.snapshot);
    return Object.keys(publish.mock.lastCall[0]);
  };
  return { replica, clock, publishedFor };
}

test("all of a name's addresses are published, but its IPv6 ones only if it has no others", async () => {
  expect(await start().publishedFor('::1', '127.0.0.1', '127.0.0.2')).toEqual(['127.0.0.1:8000', '127.0.0.2:8000']);
  expect(await start().publishedFor('::1')).toEqual(['[::1]:8000']);
});

test('once a name has moved, its replica answers for every address but the one that it has just left', async () => {
  const { replica, clock, publishedFor } = start();
  for (const host of ['127.0.0.1', '127.0.0.2', '127.0.0.2']) await publishedFor(host);
  expect([1, 2, 3].map((last) => replica.isAt({ url, address: `127.0.0.${last}:8000` }))).toEqual([false, true, true]);
  expect(replica.isAt({ url: 'http://other.test:8000', address: '127.0.0.3:8000' })).toBe(false);
  clock.advance(180_000);
  expect(replica.isAt({ url, address: '127.0.0.1:8000' })).toBe(true);
});

test('each address that a name leaves has its own three minutes', async () => {
  const { replica, clock, publishedFor } = start();
  const answersFor = () => [1, 2].map((last) => replica.isAt({ url, address: `127.0.0.${last}:8000` }));
  for (const host of ['127.0.0.1', '127.0.0.2', '127.0.0.3']) {
    clock.advance(30_000);
    await publishedFor(host);
  }
  expect(answersFor()).toEqual([false, false]);
  clock.advance(150_000);
  expect(answersFor()).toEqual([true, false]);
});
