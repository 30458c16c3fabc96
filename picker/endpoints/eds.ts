import { EventEmitter } from 'node:events';
import { create } from '@bufbuild/protobuf';
import { anyPack } from '@bufbuild/protobuf/wkt';
import type { ServerDuplexStream } from '@grpc/grpc-js';
import { addressOfUrl } from '../../common/address.js';
import { engineCluster } from '../../common/envoy-contract.js';
import type { Logger } from '../../common/logging.js';
import { ClusterLoadAssignmentSchema } from '../../proto/gen/envoy/config/endpoint/v3/endpoint_pb.js';
import {
  type DiscoveryRequest,
  type DiscoveryResponse,
  DiscoveryResponseSchema,
} from '../../proto/gen/envoy/service/discovery/v3/discovery_pb.js';

type Subscription = ServerDuplexStream<DiscoveryRequest, DiscoveryResponse>;

const typeUrl = `type.googleapis.com/${ClusterLoadAssignmentSchema.typeName}`;

/** An Envoy that is frozen, or that listens to another picker, cannot hold a change back for longer. */
const acknowledgementLimitMs = 1000;

/** Tells Envoys which addresses are engines. Envoy sends a request to no other, whatever the picker names. */
export class EndpointDiscovery {
  #addresses: ReadonlySet<string> = new Set();
  #version = 0;
  /** The version that each Envoy has last accepted. */
  readonly #accepted = new Map<Subscription, number>();
  readonly #events = new EventEmitter();

  constructor(private readonly log: Logger) {}

  /** Resolves once the Envoys can route to all of these. */
  async publish(addresses: ReadonlySet<string>): Promise<void> {
    const adds = [...addresses].some((address) => !this.#addresses.has(address));
    const isFirst = this.#version === 0;
    if (!isFirst && !adds && addresses.size === this.#addresses.size) return;
    this.#addresses = addresses;
    this.#version++;
    for (const subscription of this.#accepted.keys()) subscription.write(this.#response());
    if (adds && !isFirst) await this.#acknowledgement();
  }

  serve(subscription: Subscription): void {
    subscription.on('data', (request: DiscoveryRequest) => {
      if (request.typeUrl !== typeUrl) return;
      if (!this.#accepted.has(subscription)) {
        this.#accepted.set(subscription, 0);
        subscription.write(this.#response());
      } else if (request.errorDetail) {
        this.log.error({ cause: request.errorDetail.message }, 'Envoy rejected the list of engines');
      } else {
        this.#accepted.set(subscription, Number(request.responseNonce));
        this.#events.emit('accepted');
      }
    });
    const finish = (): void => {
      this.#accepted.delete(subscription);
      subscription.end();
    };
    subscription.on('end', finish).on('cancelled', finish);
  }

  /** Sends the Envoys to other pickers. */
  hangUp(): void {
    for (const subscription of this.#accepted.keys()) subscription.end();
    this.#accepted.clear();
  }

  #acknowledgement(): Promise<void> {
    return new Promise((resolve) => {
      const finish = (): void => {
        clearTimeout(timer);
        this.#events.off('accepted', check);
        resolve();
      };
      const check = (): void => {
        if ([...this.#accepted.values()].every((version) => version >= this.#version)) finish();
      };
      const timer = setTimeout(finish, acknowledgementLimitMs);
      this.#events.on('accepted', check);
    });
  }

  #response(): DiscoveryResponse {
    const lbEndpoints = [...this.#addresses].map((address) => {
      const { host, port } = addressOfUrl(`http://${address}`);
      const socket = { address: host, portSpecifier: { case: 'portValue', value: port } } as const;
      const endpoint = { address: { address: { case: 'socketAddress', value: socket } } } as const;
      return { hostIdentifier: { case: 'endpoint', value: endpoint } } as const;
    });
    const assignment = create(ClusterLoadAssignmentSchema, {
      clusterName: engineCluster,
      endpoints: [{ lbEndpoints }],
    });
    return create(DiscoveryResponseSchema, {
      typeUrl,
      versionInfo: String(this.#version),
      nonce: String(this.#version),
      resources: [anyPack(ClusterLoadAssignmentSchema, assignment)],
    });
  }
}
