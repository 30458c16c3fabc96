// When a picker may use a new address. Envoy is real, and the picker's timers stand still until the test moves them.
import { EventEmitter, once } from 'node:events';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { formatAddress } from '../../common/address.js';
import { parseConfig } from '../../common/config/load.js';
import { engineCluster } from '../../common/envoy-contract.js';
import { freeAddress } from '../../deploy/local/ports.js';
import { EndpointDiscovery } from '../../picker/endpoints/eds.js';
import { GrpcServer } from '../../picker/grpc-server.js';
import { scratchFolder } from '../harness/command.js';
import { forThisTest } from '../harness/lifetime.js';
import { startEnvoy } from '../harness/trio.js';

/** Resolves once Envoy has acknowledged a new address. */
async function acknowledged(ofPeers: object[]) {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const [listen, engine] = [formatAddress(await freeAddress()), formatAddress(await freeAddress())];
  const models = [{ name: 'm', endpoints: [{ url: `http://${engine}` }] }];
  const { config } = parseConfig('config', JSON.stringify({ picker: { listen }, models }));

  const discovery = new EndpointDiscovery(pino({ enabled: false }));
  await discovery.publish({});
  discovery.publishForPeers(ofPeers);
  const accepted = new EventEmitter();
  const first = once(accepted, '1');
  const ignore = (stream) => void stream.resume();
  const server = new GrpcServer(config, {
    streamAggregatedResources(stream) {
      discovery.serve(stream);
      stream.on('data', ({ versionInfo }) => accepted.emit(versionInfo));
    },
    process: ignore,
    streamAccessLogs: ignore,
    firstToken: ignore,
  });
  await server.listen((peer) => peer.destroy());
  onTestFinished(() => server.refuseNewStreams());
  server.setServing(true);
  await forThisTest((await startEnvoy(folder.path, { pickers: [listen] })).command);
  await first;

  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const use = vi.fn();
  void discovery.publish({ [engine]: engineCluster }).then(use);
  await once(accepted, '2');
  await vi.advanceTimersByTimeAsync(0);
  return use;
}

test("a lone picker waits only for its Envoy's word", async () => {
  expect(await acknowledged([])).toHaveBeenCalled();
});

test('a picker with peers waits a second, since their Envoys send it no word', async () => {
  const use = await acknowledged([{}]);
  await vi.advanceTimersByTimeAsync(999);
  expect(use).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1);
  expect(use).toHaveBeenCalled();
});
