import { fastify, type FastifyInstance } from 'fastify';
import type { Registry } from 'prom-client';
import { type Address, cannotListen } from '../../common/address.js';

/** The picker's own HTTP port. No client traffic passes here. */
export async function serveMetrics(
  address: Address,
  registry: Registry,
  isReady: () => boolean,
): Promise<FastifyInstance> {
  const server = fastify({ forceCloseConnections: true });
  server.get('/healthz', () => ({ status: 'ok' }));
  server.get('/readyz', (_request, reply) => reply.code(isReady() ? 200 : 503).send({ ready: isReady() }));
  server.get('/metrics', async (_request, reply) => reply.type(registry.contentType).send(await registry.metrics()));
  await server.listen({ ...address }).catch((cause: unknown) => {
    throw cannotListen('picker.metrics_listen', address, cause);
  });
  return server;
}
