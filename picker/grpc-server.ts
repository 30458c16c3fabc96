import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Server, type UntypedHandleCall } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import type { Config } from '../common/config/schema.js';
import { listen, serviceDefinition } from '../common/grpc.js';
import { AccessLogService } from '../proto/gen/envoy/service/accesslog/v3/als_pb.js';
import { AggregatedDiscoveryService } from '../proto/gen/envoy/service/discovery/v3/ads_pb.js';
import { ExternalProcessor } from '../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import { Progress } from '../proto/gen/llmgw/v1/progress_pb.js';

interface Handlers {
  readonly process: UntypedHandleCall;
  readonly firstToken: UntypedHandleCall;
  readonly streamAccessLogs: UntypedHandleCall;
  readonly streamAggregatedResources: UntypedHandleCall;
}

const healthNames = ['', ExternalProcessor.typeName];

/** Time for requests in mid-decision to leave. Running streams need no picker, so there is no waiting for them. */
const stopLimitMs = 500;

/**
 * Serves all that Envoy asks of a picker, and health, on one port.
 * Returns the way to stop, after which the process must exit: without channelz, grpc-js cannot close busy connections.
 */
export async function serveEnvoy({ picker, gateway }: Config, handlers: Handlers): Promise<() => Promise<void>> {
  const server = new Server({
    'grpc.enable_channelz': 0,
    // A whole body with its envelope, or a batch of the access log.
    'grpc.max_receive_message_length': gateway.max_body_size.bytes + 8 * 2 ** 20,
  });
  const health = new HealthImplementation(Object.fromEntries(healthNames.map((name) => [name, 'SERVING'])));
  health.addToServer(server);
  for (const service of [ExternalProcessor, AccessLogService, AggregatedDiscoveryService, Progress]) {
    server.addService(serviceDefinition(service), { ...handlers });
  }

  await listen(server, 'picker.listen', picker);

  return async () => {
    for (const name of healthNames) health.setStatus(name, 'NOT_SERVING');
    await Promise.race([promisify(server.tryShutdown.bind(server))(), sleep(stopLimitMs)]);
  };
}
