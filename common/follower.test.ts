import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { create } from '@bufbuild/protobuf';
import { Server } from '@grpc/grpc-js';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { freeAddress } from '../deploy/local/ports.js';
import { EndpointFeed, PlacedSchema } from '../proto/gen/llmgw/v1/endpoint_feed_pb.js';
import { scratchFolder } from '../test/harness/command.js';
import { Follower, forgetLeader } from './follower.js';
import { acceptorOf, linkOptions, listen, serviceDefinition } from './grpc.js';
import { packagePath } from './package.js';
import { underTerm } from './term.js';

const patiently = { timeout: 60_000 };
const [ours, another] = ['store_0123456789ab', 'store_ffffffffffff'];

/** A control that says these numbers to whoever calls, and keeps the stream open. */
async function leader(address, epoch: number, versions: number[], storeId = ours) {
  const [server, seen] = [new Server(linkOptions), { calls: 0, messages: 0, refused: [] }];
  const refusalOf = (theirs) => (theirs === storeId ? undefined : (seen.refused.push(theirs), 'not ours'));
  const watch = underTerm({ epoch, storeId, refusalOf }, (stream) => {
    seen.calls++;
    stream.on('data', () => seen.messages++);
    for (const version of versions) stream.write(create(PlacedSchema, { version }));
  });
  server.addService(serviceDefinition(EndpointFeed), { watch });
  const listener = await listen(acceptorOf(server), 'test', { listen: address });
  onTestFinished(() => server.forceShutdown());
  return Object.assign(seen, { connections: promisify(listener.getConnections.bind(listener)) });
}

async function follow(
  addresses,
  { prepare, onMessage }: { prepare?(file: string): void; onMessage?(): Promise<void> },
) {
  const [folder, stopping, heard, logs, failures] = [scratchFolder(), new AbortController(), [], [], []];
  const file = join(folder.path, 'epoch.json');
  onTestFinished(() => (stopping.abort(), folder.remove()));
  await prepare?.(file);
  const log = pino({}, { write: (line) => logs.push(JSON.parse(line)) });
  const follower = await Follower.open({ addresses, tls: undefined, folder: folder.path, log });
  const talk = async (stream) => {
    stream.send({});
    for await (const { version } of stream.received) {
      heard.push(version);
      await onMessage?.();
    }
  };
  const onFailure = (cause) => void failures.push(cause);
  void follower.follow({
    method: EndpointFeed.method.watch,
    talk,
    onFailure,
    maxPauseMs: 100,
    signal: stopping.signal,
  });
  return { heard, logs, failures, storedEpoch: () => JSON.parse(readFileSync(file, 'utf8')).epoch };
}

test('it leaves an open stream for a higher epoch, drops what it had not read, and never goes back', async () => {
  const [first, second] = [await freeAddress(), await freeAddress()];
  const old = await leader(first, 1, [10, 11, 12]);
  let goOn;
  const busy = new Promise<void>((resolve) => (goOn = resolve));
  const { heard, storedEpoch } = await follow([first, second], { onMessage: () => busy });
  await expect.poll(() => [heard, old.messages], patiently).toEqual([[10], 1]);

  await leader(second, 2, [20]);
  await expect.poll(storedEpoch, patiently).toBe(2);
  goOn();
  await expect.poll(() => old.calls > 2 && heard.length > 1, patiently).toBe(true);
  expect([heard, old.messages]).toEqual([[10, 20], 1]);
});

test('the calls that failed while control was down leave no connections to it', async () => {
  const address = await freeAddress();
  const { heard, failures } = await follow([address], {});
  await expect.poll(() => failures.length, patiently).toBeGreaterThanOrEqual(3);
  const { connections } = await leader(address, 1, [10]);
  // grpc-js tries each of them again after a second, and gives no sign of it.
  await sleep(2000);
  await expect.poll(async () => [heard, await connections()], { timeout: 20_000 }).toEqual([[10], 1]);
});

test('after a restart it still refuses a lower epoch, and says so once', async () => {
  const address = await freeAddress();
  const old = await leader(address, 1, [10]);
  const prepare = (file: string) => cpSync(packagePath('test/fixtures/formats/epoch-1.json'), file);
  const { heard, logs } = await follow([address], { prepare });
  await expect.poll(() => old.calls, patiently).toBeGreaterThan(2);
  expect([heard, old.messages]).toEqual([[], 0]);
  expect(logs).toMatchObject([{ epoch: 1, fix: expect.stringContaining('epoch.json') }]);
});

test("it stays with its first leader's store, although another's leader has a higher epoch", async () => {
  const [first, second] = [await freeAddress(), await freeAddress()];
  const own = await leader(first, 1, [10]);
  const { heard, storedEpoch } = await follow([first, second], {});
  await expect.poll(() => heard, patiently).toEqual([10]);
  const foreign = await leader(second, 2, [20], another);
  await expect.poll(() => foreign.refused.slice(0, 2), patiently).toEqual([ours, ours]);
  expect([heard, storedEpoch(), own.calls]).toEqual([[10], 1, 1]);
});

test('after a restart it still names its store, and passes on why it is refused', async () => {
  const address = await freeAddress();
  const foreign = await leader(address, 1, [20], another);
  const prepare = (file: string) =>
    cpSync(packagePath('test/fixtures/formats/followed-store-1.json'), join(file, '../followed-store.json'));
  const { heard, failures } = await follow([address], { prepare });
  await expect.poll(() => failures[0], patiently).toContain('not ours');
  expect([heard, foreign.refused[0]]).toEqual([[], ours]);
});

test('one that has been made to forget follows another store, with a lower epoch too', async () => {
  const address = await freeAddress();
  await leader(address, 1, [20], another);
  const prepare = (file: string) => {
    cpSync(packagePath('test/fixtures/formats/epoch-1.json'), file);
    cpSync(packagePath('test/fixtures/formats/followed-store-1.json'), join(file, '../followed-store.json'));
    return forgetLeader(join(file, '..'));
  };
  const { heard } = await follow([address], { prepare });
  await expect.poll(() => heard, patiently).toEqual([20]);
});
