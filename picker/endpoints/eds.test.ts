import { EventEmitter } from 'node:events';
import { anyUnpack } from '@bufbuild/protobuf/wkt';
import { pino } from 'pino';
import { expect, test, vi } from 'vitest';
import { engineCluster } from '../../common/envoy-contract.js';
import { ClusterLoadAssignmentSchema } from '../../proto/gen/envoy/config/endpoint/v3/endpoint_pb.js';
import { toRequester } from '../coordination/messages.js';
import { EndpointDiscovery } from './eds.js';

test("a peer's status with a bad address is still understood, and Envoy is told its other addresses", () => {
  const upstreams = { 'engine.test:80': engineCluster, '127.0.0.1:0': engineCluster, '127.0.0.2:80': engineCluster };
  const status = toRequester.parse({ kind: 'status', seed: 1, isAvailable: true, isInStep: true, upstreams });
  const discovery = new EndpointDiscovery(pino({ enabled: false }));
  discovery.publishForPeers([status.upstreams]);

  const subscription = Object.assign(new EventEmitter(), { write: vi.fn() });
  discovery.serve(subscription);
  const typeUrl = `type.googleapis.com/${ClusterLoadAssignmentSchema.typeName}`;
  subscription.emit('data', { typeUrl, resourceNames: [engineCluster] });
  const { endpoints } = anyUnpack(subscription.write.mock.lastCall[0].resources[0], ClusterLoadAssignmentSchema);
  expect(
    endpoints[0].lbEndpoints.map(({ hostIdentifier }) => hostIdentifier.value.address.address.value),
  ).toMatchObject([{ address: '127.0.0.2', portSpecifier: { value: 80 } }]);
});
