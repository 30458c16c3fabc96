// A picker that answers Envoy's messages and does no more. Its argument is a config file.
import type { ServerDuplexStream, ServerReadableStream } from '@grpc/grpc-js';
import { loadConfig } from '../../../common/config/load.js';
import { destination, engineCluster, largeBodyBytes, pickerNamespace } from '../../../common/envoy-contract.js';
import { createLogger } from '../../../common/logging.js';
import { EndpointDiscovery } from '../../../picker/endpoints/eds.js';
import { changedHeaders, clearRouteCache, reply, withMetadata } from '../../../picker/extproc/replies.js';
import { GrpcServer } from '../../../picker/grpc-server.js';
import type { ProcessingRequest } from '../../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';

const { config } = await loadConfig(process.argv[2] ?? '');
const addressesByModel = config.models.map(({ endpoints }) => endpoints.map(({ url }) => new URL(url).host));
// It does not read a body. A second model, if there is one, gets those that are large.
const [usualRoutes = [], largeRoutes = usualRoutes] = addressesByModel.map((addresses) => addresses.map(routeTo));
let turn = 0;

function routeTo(address: string): Buffer {
  const metadata = {
    [destination.namespace]: { [destination.key]: address },
    [pickerNamespace]: { api: 'chat', route: 'streamed' },
  };
  // Envoy matches its routes again only if a header changes too.
  const header = changedHeaders({ set: { 'x-envoy-max-retries': '0' } });
  return reply('requestBody', [header, clearRouteCache], withMetadata(metadata));
}

function exchange(stream: ServerDuplexStream<ProcessingRequest, Buffer>): void {
  stream.on('data', ({ request }: ProcessingRequest) => {
    if (request.case === 'requestBody') {
      const routes = request.value.body.length > largeBodyBytes ? largeRoutes : usualRoutes;
      stream.write(routes[turn++ % routes.length]);
    }
    if (request.case === 'requestHeaders' || request.case === 'responseHeaders') stream.write(reply(request.case, []));
  });
  stream.on('end', () => stream.end());
}

const discovery = new EndpointDiscovery(createLogger('picker'));
await discovery.publish(Object.fromEntries(addressesByModel.flat().map((address) => [address, engineCluster])));
const ignore = (stream: ServerReadableStream<unknown, unknown>): void => void stream.resume();
const server = new GrpcServer(config, {
  process: exchange,
  streamAggregatedResources: discovery.serve.bind(discovery),
  streamAccessLogs: ignore,
  firstToken: ignore,
});
await server.listen((peer) => peer.destroy());
server.setServing(true);
