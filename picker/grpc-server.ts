import { Server, type UntypedHandleCall } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import type { Config } from '../common/config/schema.js';
import { listen, serviceDefinition } from '../common/grpc.js';
import { AccessLogService } from '../proto/gen/envoy/service/accesslog/v3/als_pb.js';
import { AggregatedDiscoveryService } from '../proto/gen/envoy/service/discovery/v3/ads_pb.js';
import { ExternalProcessor } from '../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import { Coordination } from '../proto/gen/llmgw/v1/coordination_pb.js';
import { Progress } from '../proto/gen/llmgw/v1/progress_pb.js';

interface Handlers {
  readonly process: UntypedHandleCall;
  readonly firstToken: UntypedHandleCall;
  readonly streamAccessLogs: UntypedHandleCall;
  readonly streamAggregatedResources: UntypedHandleCall;
  readonly talk: UntypedHandleCall;
}

const services = [ExternalProcessor, AccessLogService, AggregatedDiscoveryService, Progress, Coordination];

/** Serves all that Envoy and the other pickers ask of a picker, and health, on one port. Only the process's end closes it. */
export class GrpcServer {
  isServing = false;
  readonly #server: Server;
  readonly #health = new HealthImplementation();

  constructor(
    private readonly config: Config,
    handlers: Handlers,
  ) {
    this.#server = new Server({
      'grpc.enable_channelz': 0,
      // A whole body with its envelope, or a batch of the access log.
      'grpc.max_receive_message_length': config.gateway.max_body_size.bytes + 8 * 2 ** 20,
    });
    this.setServing(false);
    this.#health.addToServer(this.#server);
    for (const service of services) this.#server.addService(serviceDefinition(service), { ...handlers });
  }

  listen(): Promise<void> {
    return listen(this.#server, 'picker.listen', this.config.picker);
  }

  /** It only changes what health checks are told. */
  setServing(isServing: boolean): void {
    this.isServing = isServing;
    for (const name of ['', ExternalProcessor.typeName])
      this.#health.setStatus(name, isServing ? 'SERVING' : 'NOT_SERVING');
  }

  /** The open ones go on. Envoy tries one that is refused on another picker. */
  refuseNewStreams(): void {
    this.#server.tryShutdown(() => undefined);
  }
}
