import type { Server as Listener, Socket } from 'node:net';
import { Server, type UntypedHandleCall } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import type { Config } from '../common/config/schema.js';
import { acceptorOf, listen, serviceDefinition } from '../common/grpc.js';
import { watchForSilence } from '../common/silence.js';
import type { Acceptor } from '../common/tls-listener.js';
import { AccessLogService } from '../proto/gen/envoy/service/accesslog/v3/als_pb.js';
import { AggregatedDiscoveryService } from '../proto/gen/envoy/service/discovery/v3/ads_pb.js';
import { ExternalProcessor } from '../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import { Progress } from '../proto/gen/llmgw/v1/progress_pb.js';
import { peerProtocol, sharingPort } from './coordination/json-lines.js';

interface Handlers {
  readonly process: UntypedHandleCall;
  readonly firstToken: UntypedHandleCall;
  readonly streamAccessLogs: UntypedHandleCall;
  readonly streamAggregatedResources: UntypedHandleCall;
}

const services = [ExternalProcessor, AccessLogService, AggregatedDiscoveryService, Progress];

/** Envoy pings a picker every second, and peers speak more often. */
const maxSilentSeconds = 10;

/** Serves all that Envoy asks of a picker, and health, on one port, which the other pickers call too. Only the process's end closes it. */
export class GrpcServer {
  isServing = false;
  readonly #server: Server;
  readonly #health = new HealthImplementation();
  #listener: Listener | undefined;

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
    this.#health.setStatus('liveness', 'SERVING');
    this.#health.addToServer(this.#server);
    for (const service of services)
      this.#server.addService(serviceDefinition(service, config.picker.drop_in.enabled), { ...handlers });
  }

  async listen(acceptPeer: Acceptor): Promise<void> {
    const acceptGrpc = acceptorOf(this.#server);
    // A connection that first speaks after `refuseNewStreams` would never be told to go away.
    const accept = sharingPort(acceptPeer, (socket) =>
      this.#listener?.listening ? acceptGrpc(socket) : socket.destroy(),
    );
    this.#listener = await listen(accept, 'picker.listen', { ...this.config.picker, otherProtocols: [peerProtocol] });
    this.#listener.on('connection', this.config.picker.drop_in.enabled ? probeWhenSilent : closeWhenSilent);
  }

  /** It only changes what health checks are told. */
  setServing(isServing: boolean): void {
    this.isServing = isServing;
    for (const name of ['', 'readiness', ExternalProcessor.typeName])
      this.#health.setStatus(name, isServing ? 'SERVING' : 'NOT_SERVING');
  }

  /** The open ones go on. Envoy tries one that is refused on another picker. */
  refuseNewStreams(): void {
    this.#listener?.close();
    this.#server.tryShutdown(() => undefined);
  }
}

/** An Envoy that we did not configure need not ping, and is silent for as long as its requests are. */
function probeWhenSilent(socket: Socket): void {
  socket.setKeepAlive(true, 1000 * maxSilentSeconds);
}

/**
 * An Envoy whose host has gone would hold its leases and reservations for ever. grpc-js's own keepalive will not do: Node
 * cannot ping a session that is shutting down, and grpc-js then destroys it, with all the requests that wait in it.
 */
function closeWhenSilent(socket: Socket): void {
  watchForSilence(socket, { maxSeconds: maxSilentSeconds, onSilent: () => socket.destroy() });
}
