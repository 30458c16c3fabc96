import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { anyPack } from '@bufbuild/protobuf/wkt';
import type { ServerDuplexStream } from '@grpc/grpc-js';
import { addressOfUrl } from '../../common/address.js';
import type { Logger } from '../../common/logging.js';
import type { LbEndpointSchema } from '../../proto/gen/envoy/config/endpoint/v3/endpoint_components_pb.js';
import { ClusterLoadAssignmentSchema } from '../../proto/gen/envoy/config/endpoint/v3/endpoint_pb.js';
import {
  type DiscoveryRequest,
  type DiscoveryResponse,
  DiscoveryResponseSchema,
} from '../../proto/gen/envoy/service/discovery/v3/discovery_pb.js';
import { type Upstreams, upstreamsOf } from './upstreams.js';

type Subscription = ServerDuplexStream<DiscoveryRequest, DiscoveryResponse>;

const typeUrl = `type.googleapis.com/${ClusterLoadAssignmentSchema.typeName}`;

/** An Envoy that is frozen, or that listens to another picker, cannot hold a change back for longer. */
const acknowledgementLimitMs = 1000;

/**
 * Tells Envoys which addresses are engines. Envoy sends a request to no other, whatever a picker names. It asks one picker and
 * obeys all, so the list has the peers' addresses too: their DNS may answer differently, and their config arrive later.
 */
export class EndpointDiscovery {
  #own: Upstreams = {};
  #ofPeers: readonly Upstreams[] = [];
  #all: Upstreams = {};
  #version = 0;
  /** The version that each Envoy has last accepted. */
  readonly #accepted = new Map<Subscription, number>();
  /** The clusters that each has. */
  readonly #wanted = new WeakMap<Subscription, readonly string[]>();
  readonly #events = new EventEmitter();

  constructor(private readonly log: Logger) {}

  /** Resolves once the Envoys can route to all of these. */
  async publish(own: Upstreams): Promise<void> {
    const adds = Object.entries(own).some(([address, cluster]) => this.#own[address] !== cluster);
    const isAwaited = adds && this.#version > 0;
    this.#own = own;
    this.#announce({ evenIfSame: adds || this.#version === 0 });
    if (isAwaited) await this.#acknowledgement();
  }

  publishForPeers(ofPeers: readonly Upstreams[]): void {
    this.#ofPeers = ofPeers;
    this.#announce({ evenIfSame: false });
  }

  serve(subscription: Subscription): void {
    subscription.on('data', (request: DiscoveryRequest) => {
      if (request.typeUrl !== typeUrl) return;
      if (
        !this.#accepted.has(subscription) ||
        request.resourceNames.length !== this.#wanted.get(subscription)?.length
      ) {
        this.#accepted.set(subscription, 0);
        this.#wanted.set(subscription, request.resourceNames);
        subscription.write(this.#response(subscription));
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

  #announce({ evenIfSame }: { evenIfSame: boolean }): void {
    const all = upstreamsOf([this.#own, ...this.#ofPeers].flatMap((one) => Object.entries(one)));
    if (!evenIfSame && isDeepStrictEqual(all, this.#all)) return;
    this.#all = all;
    this.#version++;
    for (const subscription of this.#accepted.keys()) subscription.write(this.#response(subscription));
  }

  #acknowledgement(): Promise<void> {
    return new Promise((resolve) => {
      const finish = (): void => {
        clearTimeout(timer);
        this.#events.off('accepted', check);
        resolve();
      };
      const check = (): void => {
        // No word comes from the Envoys that listen to peers. With those, as with none of its own, a picker waits out the limit.
        if (this.#ofPeers.length > 0) return;
        if ([...this.#accepted.values()].every((version) => version >= this.#version)) finish();
      };
      const timer = setTimeout(finish, acknowledgementLimitMs);
      this.#events.on('accepted', check);
    });
  }

  #response(subscription: Subscription): DiscoveryResponse {
    const resources = (this.#wanted.get(subscription) ?? []).map((clusterName) => {
      const members = Object.keys(this.#all).filter((address) => this.#all[address] === clusterName);
      const assignment = { clusterName, endpoints: [{ lbEndpoints: members.map(lbEndpointOf) }] };
      return anyPack(ClusterLoadAssignmentSchema, create(ClusterLoadAssignmentSchema, assignment));
    });
    const version = String(this.#version);
    return create(DiscoveryResponseSchema, { typeUrl, versionInfo: version, nonce: version, resources });
  }
}

function lbEndpointOf(address: string): MessageInitShape<typeof LbEndpointSchema> {
  const { host, port } = addressOfUrl(`http://${address}`);
  const socket = { address: host, portSpecifier: { case: 'portValue', value: port } } as const;
  return {
    hostIdentifier: { case: 'endpoint', value: { address: { address: { case: 'socketAddress', value: socket } } } },
  };
}
